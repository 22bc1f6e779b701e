import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { Duplex } from "node:stream";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { unpackBundle } from "../../core/bundle/unpack.ts";
import { LeafShell } from "../../core/sandbox/leaf-shell.ts";
import { readBundle } from "../../core/store/read.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import {
  ConfigResolver,
  PiRuntime,
  planLeaf,
  removeWorkspace,
  runLeaf,
} from "../../harness-lib/index.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { build } from "./build.ts";
import { bundleOf } from "./bundles.ts";
import { tempDir } from "./files.ts";
import { useRedis } from "./redis.ts";
import { obey } from "./scripts.ts";

const shells: LeafShell[] = [];
afterAll(() => {
  for (const shell of shells) shell.close();
});

/** Gives sandboxes on this machine. They are never swept: that is only for pods. */
export function localSandboxes(env: NodeJS.ProcessEnv = {}) {
  const root = tempDir();
  const shell = new LeafShell(async () => {
    const child = spawn("sh", [], {
      env: { PATH: process.env.PATH, ...env },
      stdio: ["pipe", "pipe", "ignore"],
    });
    return Duplex.from({ readable: child.stdout, writable: child.stdin });
  });
  shells.push(shell);
  return (bundleDir?: string) => ({
    shell,
    dir: join(root, randomBytes(8).toString("hex")),
    bundleDir,
  });
}

export function definition(name: string, path: string, more = {}) {
  return { name, path, source: "user", description: `About ${name}`, bodyOffset: 0, ...more };
}

/** Stores a bundle, and unpacks it as a pod would have it. */
export async function pushLocally(store, tree: Record<string, string | Buffer>, contents = {}) {
  const packed = bundleOf(tree, contents);
  await uploadBundle(store, packed);
  const stored = await readBundle(store, packed.digest);
  const dir = join(tempDir(), "bundle");
  await unpackBundle(stored, dir);
  rmSync(join(dir, "evals"), { recursive: true, force: true });
  return { digest: stored.digest, manifestDigest: stored.manifestDigest, pool: "default", dir };
}

/** Plans and runs one leaf in the sandbox that `on` gives, and then removes its directory. */
export async function runLocally(store, fields, { bundle, on, runtime, judge, ...options }) {
  const envelope = { sessionId: "leaf-1", kind: "prompt", configRef: bundle?.digest, ...fields };
  const config = bundle && (await new ConfigResolver(store).resolve(bundle));
  const sandbox = on(bundle?.dir);
  const events = [];
  const outcome = await runLeaf(await planLeaf(envelope, config, runtime, { judge }), {
    sandbox,
    onEvent: (event) => events.push(event),
    ...options,
  });
  return { ...outcome, events, dir: sandbox.dir, removed: await removeWorkspace(sandbox) };
}

/** Real Pi and Redis, a scripted model that starts each test as `obey`, and a local shell. */
export function useLocalLeaves() {
  const store = useRedis();
  const sandboxes = localSandboxes();
  const local = {
    store,
    sandboxes,
    model: undefined,
    models: undefined,
    modelsWith: (settings = {}) =>
      PiRuntime.create({
        baseUrl: local.model.url,
        apiKey: "made-up-$key!",
        default: "sonnet",
        aliases: { sonnet: "medium", opus: "large", haiku: "unpriced" },
        prices: { medium: { input: 3, output: 15 }, large: { input: 30, output: 150 } },
        ...settings,
      }),

    push: (tree, contents = {}) => pushLocally(store, tree, contents),

    /** Builds a laptop's configuration, so that the resolver and the runtime are checked against each other. */
    pushBuilt(laptop: Record<string, unknown>) {
      const { contents, files } = build(laptop).configuration;
      return local.push(Object.fromEntries(files.map(({ path, data }) => [path, data])), contents);
    },

    run: (
      fields: object,
      { bundle = undefined, on = sandboxes, models = local.models, ...options } = {},
    ) => runLocally(store, fields, { bundle, on, runtime: models, ...options }),
  };
  beforeAll(async () => {
    local.model = await startScriptedModel(obey);
    local.models = await local.modelsWith();
  });
  beforeEach(() => {
    local.model.script = obey;
    local.model.requests.length = 0;
  });
  afterAll(() => local.model.close());
  return local;
}
