import { readEnvironment } from "../config/environment.js";
import { serve } from "../serve.js";
import { DEFAULT_CONFIG } from "./target.js";

export async function serveCommand({ config = DEFAULT_CONFIG }: { config?: string }): Promise<void> {
  await serve({ configPath: config, environment: readEnvironment() });
}
