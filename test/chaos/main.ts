import { randomInt } from "node:crypto";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { runCampaign, type Settings } from "./campaign.js";
import { isCaught } from "./plant.js";
import { PLANTS } from "./plants.js";
import { failures, progress, summary } from "./report.js";
import type { World } from "./world.js";

function wholeFrom(least: number) {
  return (text: string) => {
    if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`Give a whole number, ${least} or more.`);
  };
}

const { plant, ...settings } = new Command("npm run chaos --")
  .description(
    "Runs random operations against real gateways while injecting faults, and checks every answer.",
  )
  .option("--seed <n>", "fixes the choice of faults and operations", wholeFrom(0), randomInt(1e6))
  .option("--replicas <n>", "gateways on one Redis", wholeFrom(1), 1)
  .option("--faults <n>", "at least this many faults", wholeFrom(0), 1000)
  .option("--operations <n>", "at least this many operations", wholeFrom(1), 100_000)
  .option("--lease-ms <n>", "the gateways' leaseMs", wholeFrom(1000), 1000)
  .option("--only <pattern>", "only faults whose kind matches", (text) => new RegExp(text))
  .option("--alone", "one fault at a time and each kind in turn, to time recoveries")
  .option("--keep-going", "goes on after a round that failed")
  .addOption(
    new Option(
      "--plant <name>",
      "plants a fault in a copy of the build; succeeds only if it is caught",
    ).choices([...PLANTS.keys(), "all"]),
  )
  .parse()
  .opts<Settings & { plant?: string }>();

if (plant) {
  const names = plant === "all" ? [...PLANTS.keys()] : [plant];
  process.exit(names.filter((name) => !isCaught(name, settings)).length > 0 ? 1 : 0);
}

function tellRound(world: World) {
  console.error(progress(world));
  if (world.history.violations.length === 0) return;
  const logs = join(mkdtempSync(join(tmpdir(), "mcpl-chaos-")), "gateways.log");
  const lines = world.replicas.flatMap(({ gateway }, index) =>
    gateway.output.map((line) => `${index} ${line}`),
  );
  writeFileSync(logs, lines.join("\n"));
  console.log(failures(settings.seed, world.history));
  console.log(
    `Times count from ${new Date(performance.timeOrigin).toISOString()}. The round's logs are in ${logs}\n`,
  );
  process.exitCode = 1;
}

for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

console.error(`Seed ${settings.seed}.`);
console.log(summary(settings, await runCampaign(settings, tellRound)));
