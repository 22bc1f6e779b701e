import { dirname } from "node:path";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { ConfigResolver, planLeaf, removeWorkspace, runLeaf } from "../../harness-lib/index.ts";
import { ClaudeRuntime } from "../../harness-lib/runtimes/claude/runtime.ts";
import { Secrets } from "../../harness-lib/workspace/mask.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { build } from "./build.ts";
import { localSandboxes, pushLocally } from "./local-leaf.ts";
import { useRedis } from "./redis.ts";
import { obey } from "./scripts.ts";
import { CLAUDE } from "./vendors.ts";

/** The least that makes a bundle one for Claude Code. */
export const NO_CLAUDE_CONTENTS = { neededBy: [], settings: {}, plugins: [], files: [] };

/** Sandboxes on this machine whose `claude` is the pinned one. `env` is the pool's. */
export function claudeSandboxes(env: NodeJS.ProcessEnv = {}) {
  const PATH = [dirname(CLAUDE), dirname(process.execPath), "/usr/bin", "/bin"].join(":");
  return localSandboxes({ PATH, ...env });
}

/** The pinned Claude Code, real Redis, a scripted model that starts each test as `obey`, and a local shell. */
export function useClaudeLeaves() {
  const store = useRedis();
  const sandboxes = claudeSandboxes();
  const local = {
    store,
    sandboxes,
    model: undefined,
    runtime: undefined,

    /** Takes the paths of a bundle. `contents.claude` may be partial. */
    push: (tree = {}, contents = {}) =>
      pushLocally(store, tree, {
        ...contents,
        claude: { ...NO_CLAUDE_CONTENTS, ...contents.claude },
      }),

    /** Builds a laptop's configuration, as `push --runtime claude` does. */
    pushBuilt(laptop: Record<string, unknown>, options = {}) {
      const { contents, files } = build(laptop, { runtime: "claude", ...options }).configuration;
      return local.push(Object.fromEntries(files.map(({ path, data }) => [path, data])), contents);
    },

    /** Without a `bundle`, it runs an empty one. */
    async run(
      fields: object,
      { bundle = undefined, on = sandboxes, runtime = local.runtime, ...options } = {},
    ) {
      bundle ??= await local.push();
      const envelope = { sessionId: "leaf-1", kind: "prompt", configRef: bundle.digest, ...fields };
      const config = await new ConfigResolver(store).resolve(bundle);
      const sandbox = on(bundle.dir);
      const events = [];
      const outcome = await runLeaf(await planLeaf(envelope, config, runtime), {
        sandbox,
        onEvent: (event) => events.push(event),
        ...options,
      });
      return { ...outcome, events, dir: sandbox.dir, removed: await removeWorkspace(sandbox) };
    },
  };
  beforeAll(async () => {
    local.model = await startScriptedModel(obey);
    local.runtime = new ClaudeRuntime({
      secrets: new Secrets(),
      resolve: (name = "sonnet") => name,
      grant: () => ({
        token: "made-up-token",
        variables: { ANTHROPIC_BASE_URL: local.model.url },
        failure: undefined,
        [Symbol.dispose]() {},
      }),
    });
  });
  beforeEach(() => {
    local.model.script = obey;
    local.model.requests.length = 0;
  });
  afterAll(() => local.model.close());
  return local;
}
