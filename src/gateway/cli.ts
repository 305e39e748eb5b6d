#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command, Option } from "commander";
import { Refusal } from "../contract/refusal.js";

const { version } = createRequire(import.meta.url)("../../package.json") as { version: string };

const configOption = () => new Option("-c, --config <file>", "the config file").default("gateway.json");

// Each command imports its own code, so that none pays for loading another's.
const program = new Command("mcpl-gateway")
  .description("An MCPL host as a service, between agent runtimes and MCPL servers.")
  .version(version)
  .showHelpAfterError("Run with --help for usage.");

program
  .command("serve")
  .description("run the gateway")
  .addOption(configOption())
  .action(async ({ config }: { config: string }) => {
    const { readEnvironment } = await import("./config/environment.js");
    const { serve } = await import("./serve.js");
    await serve({ configPath: config, environment: readEnvironment() });
  });

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof Refusal)) throw error;
  // A boot that was refused halfway may have left handles open.
  process.stderr.write(`${error.message}\n`, () => process.exit(1));
}
