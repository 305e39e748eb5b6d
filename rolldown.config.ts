import { isAbsolute } from "node:path";
import { defineConfig, type Plugin } from "rolldown";
import { licenses } from "./scripts/licenses.js";

/** Importing node:http reads all its exports, and one of them loads the whole of Node's fetch. This reads none. */
const leanHttp: Plugin = {
  name: "lean-http",
  resolveId: { filter: { id: /^(node:)?http$/ }, handler: () => "\0http" },
  load: { filter: { id: /^\0http$/ }, handler: () => 'module.exports = process.getBuiltinModule("http");' },
};

export default defineConfig([
  // A gateway is over a thousand modules, and finding and linking them was two thirds of its start. So the
  // command line is bundled with its libraries, and each `import()` becomes a file that is loaded on first use.
  {
    input: "gateway/cli.ts",
    platform: "node",
    // jsonc-parser's `main` loads its parts in a way that no bundler can follow.
    resolve: { mainFields: ["module", "main"] },
    // Native code, and large libraries that few runs load.
    external: ["msgpackr-extract", "zlib-sync", "pino-pretty", /^@opentelemetry\//, /^@inquirer\//],
    plugins: [leanHttp, licenses("LICENSES.txt")],
    output: {
      dir: "dist/gateway",
      cleanDir: true,
      chunkFileNames: "parts/[name].js",
      // Stack traces need them, and so does node-fetch, which knows an AbortSignal by its class's name.
      keepNames: true,
      minifyInternalExports: false,
      comments: { jsdoc: false, annotation: false },
      sourcemap: true,
      sourcemapExcludeSources: true,
    },
  },
  // The client is a library, so it shares its dependencies with the program that uses it.
  {
    input: "client/index.ts",
    platform: "node",
    external: (id) => !id.startsWith(".") && !isAbsolute(id),
    output: { file: "dist/client/index.js" },
  },
]);
