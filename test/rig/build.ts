import { execSync } from "node:child_process";

/** Runs once before the tests, whose real processes run `dist/`. */
export function setup() {
  execSync("npm run --silent build", { stdio: "inherit" });
}
