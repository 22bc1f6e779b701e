import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type BuildOptions, build } from "rolldown";
import { HOOK_NAME } from "../workflow/coord/hook-command.ts";
import {
  buildId,
  kubeConfigOnly,
  laterInCli,
  mainThreadOnly,
  noMatterEngines,
  onDemand,
} from "./build-plugins.ts";

const PI = "@earendil-works/pi-coding-agent";
/** The image library behind Pi, which reads this from its own folder. */
const PHOTON = "photon_rs_bg.wasm";
/** CommonJS starts faster than modules do, and leaves the lazy parts of Node's own modules unloaded. */
const COMMON_JS = {
  format: "cjs",
  entryFileNames: "[name].cjs",
  chunkFileNames: "[name]-[hash].cjs",
} as const;

rmSync("dist", { recursive: true, force: true });
await Promise.all([
  bundle("dist/cli", "node20.19", {
    input: "cli/main.ts",
    output: COMMON_JS,
    plugins: [kubeConfigOnly, noMatterEngines, onDemand, laterInCli, mainThreadOnly, buildId],
  }),
  bundle("dist/cli", "node20.19", { input: "cli/start-push.ts", output: COMMON_JS }),
  // One file, since it starts before every write of an agent.
  bundle("dist/cli", "node20.19", {
    input: "workflow/coord/hook.ts",
    output: { ...COMMON_JS, entryFileNames: HOOK_NAME },
  }),
  bundlePage("dist/cli/page"),
  bundle("dist/operator", "node24", { input: ["operator/main.ts", "operator/relay.ts"] }),
  bundleHarness("dist/harness"),
  bundle("dist/harness-lib", "node22.19", {
    input: "harness-lib/index.ts",
    external: [PI],
    plugins: [kubeConfigOnly, noMatterEngines, onDemand],
  }),
]);

async function bundle(dir: string, target: string, options: BuildOptions): Promise<void> {
  await build({
    ...options,
    platform: "node",
    transform: {
      target,
      define: { __filename: "import.meta.filename", __dirname: "import.meta.dirname" },
    },
    // Names stay, for the sake of stack traces.
    output: { dir, minify: { mangle: false }, ...options.output },
  });
  // Shell libraries are read from beside the module that uses them.
  const libraries = readdirSync("core/sandbox").filter((name) => name.endsWith(".sh"));
  for (const name of libraries) cpSync(join("core/sandbox", name), join(dir, name));
}

async function bundlePage(dir: string): Promise<void> {
  await build({ input: "cli/ui/browser/live.ts", output: { dir, minify: true } });
  // An install from git builds on Node 20, which has no globSync.
  const folder = "cli/ui/browser/styles";
  const names = readdirSync(folder).filter((name) => name.endsWith(".css"));
  const styles = names.sort().map((name) => readFileSync(join(folder, name)));
  writeFileSync(join(dir, "page.css"), styles.join("\n"));
}

/** With Pi inside, the image needs no registry and has exactly what package-lock.json names. */
async function bundleHarness(dir: string): Promise<void> {
  const input = {
    main: "harness-lib/server/main.ts",
    // Pi hides this import from bundlers, and looks for the file beside its own.
    "bedrock-converse-stream": "@earendil-works/pi-ai/api/bedrock-converse-stream",
    // The same for the thread in which Pi shrinks images.
    "image-resize-worker": `node_modules/${PI}/dist/utils/image-resize-worker.js`,
  };
  await bundle(dir, "node24", { input, plugins: [noMatterEngines] });
  cpSync(`node_modules/@silvia-odwyer/photon-node/${PHOTON}`, join(dir, PHOTON));
  // Pi reads its name and version from the nearest one.
  cpSync(`node_modules/${PI}/package.json`, join(dir, "package.json"));
}
