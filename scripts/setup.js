// Makes a checkout ready to run: dependencies, a Redis server and a fresh build. It needs only Node.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");

const PACKAGE_MANAGERS = [
  { name: "apt-get", steps: ["apt-get update", "apt-get install -y redis-server"], needsRoot: true },
  { name: "dnf", steps: ["dnf install -y redis"], needsRoot: true },
  { name: "apk", steps: ["apk add redis flock"], needsRoot: true },
  { name: "pacman", steps: ["pacman -S --noconfirm valkey"], needsRoot: true },
  { name: "brew", steps: ["brew install redis flock"], needsRoot: false },
];

const isOnPath = (program) => spawnSync(`command -v ${program}`, { shell: true }).status === 0;
// The private Redis runs under flock.
const hasRedis = () => (isOnPath("redis-server") || isOnPath("valkey-server")) && isOnPath("flock");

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

function installRedis() {
  if (hasRedis()) return;
  const manager = PACKAGE_MANAGERS.find(({ name }) => isOnPath(name));
  if (!manager)
    stop("Install Redis 7 or later, or Valkey, so that redis-server or valkey-server is on PATH, and flock.");

  const commandWith = (prefix) => manager.steps.map((step) => prefix + step).join(" && ");
  const needsSudo = manager.needsRoot && process.getuid() !== 0;
  const byHand = commandWith(needsSudo ? "sudo " : "");
  // Without a terminal, nobody could answer sudo's prompt.
  const command = needsSudo && !process.stdin.isTTY ? commandWith("sudo -n ") : byHand;
  if (!needsSudo || isOnPath("sudo")) {
    console.error(`Redis is not on PATH, so installing it with: ${command}`);
    run(command);
  }
  if (!hasRedis()) stop(`Redis is needed and could not be installed. Run this, then try again:\n  ${byHand}`);
}

export function setUp({ needsRedis = true } = {}) {
  if (needsRedis) installRedis();
  installDependencies();
  if (!run("npm run --silent build")) stop("The build failed.");
}

if (process.argv[1] === import.meta.filename) setUp();
