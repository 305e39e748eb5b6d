// `npm start`: serves gateway.json if there is one, and runs the demo if not.
import { existsSync } from "node:fs";
import { setUp } from "./setup.js";

const command = existsSync("gateway.json") ? "serve" : "demo";
setUp({ needsRedis: command === "demo" || !process.env.REDIS_URL });

// In this process, so that signals reach the gateway itself.
process.argv.splice(2, 0, command);
await import("../dist/gateway/cli.js");
