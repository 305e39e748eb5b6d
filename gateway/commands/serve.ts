import { DEFAULT_CONFIG, readEnvironment } from "../config/environment.js";
import { serve } from "../serve.js";

export async function serveCommand({ config = DEFAULT_CONFIG }: { config?: string }): Promise<void> {
  await serve({ configPath: config, environment: readEnvironment(config) });
}
