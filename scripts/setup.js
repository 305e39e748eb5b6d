// Makes a checkout ready to run: dependencies, a Redis server and a fresh build. It needs only Node.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");

const PACKAGE_MANAGERS = [
  {
    name: "apt-get",
    first: ["apt-get update"],
    install: "apt-get install -y --no-install-recommends",
    needsRoot: true,
  },
  { name: "dnf", first: [], install: "dnf install -y", needsRoot: true },
  { name: "apk", first: [], install: "apk add", needsRoot: true },
  { name: "pacman", first: [], install: "pacman -S --noconfirm", needsRoot: true },
  { name: "brew", first: [], install: "brew install", needsRoot: false },
];

const REDIS = {
  title: "Redis",
  commands: ["redis-server", "valkey-server"],
  packages: { "apt-get": "redis-server", dnf: "redis", apk: "redis", pacman: "valkey", brew: "redis" },
  advice: "Install Redis 7 or later, or Valkey, so that redis-server or valkey-server is on PATH.",
};

/** The XMPP connector is tested against this real server. */
const PROSODY = {
  title: "Prosody",
  commands: ["prosody"],
  packages: { "apt-get": "prosody", dnf: "prosody", apk: "prosody", pacman: "prosody" },
  advice: "The tests need the XMPP server Prosody 0.12 or later. Install it, so that prosody is on PATH.",
};

const isOnPath = (program) => spawnSync(`command -v ${program}`, { shell: true }).status === 0;

/** Everything goes to stderr, so that stdout is only the program's own. */
function run(command) {
  const env = { ...process.env, DEBIAN_FRONTEND: "noninteractive" };
  return spawnSync(command, { shell: true, cwd: root, env, stdio: ["inherit", 2, 2] }).status === 0;
}

function stop(message) {
  console.error(message);
  process.exit(1);
}

function lockedPackages(file) {
  return existsSync(join(root, file)) ? JSON.parse(readFileSync(join(root, file), "utf8")).packages : {};
}

function installDependencies() {
  const installed = lockedPackages("node_modules/.package-lock.json");
  const isCurrent = Object.entries(lockedPackages("package-lock.json")).every(
    ([path, { version, optional }]) => path === "" || optional || installed[path]?.version === version,
  );
  if (isCurrent) return;
  console.error("Installing dependencies.");
  if (!run("npm ci --include=dev --ignore-scripts --no-audit --no-fund"))
    stop("That failed. To try again, run: npm ci");
}

function installProgram({ title, commands, packages, advice }) {
  if (commands.some(isOnPath)) return;
  const manager = PACKAGE_MANAGERS.find(({ name }) => name in packages && isOnPath(name));
  if (!manager) stop(advice);

  const steps = [...manager.first, `${manager.install} ${packages[manager.name]}`];
  const commandWith = (prefix) => steps.map((step) => prefix + step).join(" && ");
  const needsSudo = manager.needsRoot && process.getuid() !== 0;
  const byHand = commandWith(needsSudo ? "sudo " : "");
  // Without a terminal, nobody could answer sudo's prompt.
  const command = needsSudo && !process.stdin.isTTY ? commandWith("sudo -n ") : byHand;
  if (!needsSudo || isOnPath("sudo")) {
    console.error(`${title} is not on PATH, so installing it with: ${command}`);
    run(command);
  }
  if (!commands.some(isOnPath))
    stop(`${title} is needed and could not be installed. Run this, then try again:\n  ${byHand}`);
}

export function setUp({ needsRedis = true, forTests = false } = {}) {
  if (needsRedis) installProgram(REDIS);
  if (forTests) installProgram(PROSODY);
  installDependencies();
  // The tests make their own build.
  if (!forTests && !run("npm run --silent build")) stop("The build failed.");
}

if (process.argv[1] === import.meta.filename) setUp({ forTests: process.argv.includes("--tests") });
