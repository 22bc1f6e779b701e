import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { ModelGateway } from "../../harness-lib/gateway/gateway.ts";
import { PiRuntime } from "../../harness-lib/index.ts";
import { ClaudeRuntime } from "../../harness-lib/runtimes/claude/runtime.ts";
import { startScriptedModel } from "../../scripts/scripted-model/index.ts";
import { build } from "./build.ts";
import { tempDir } from "./files.ts";
import { PROVIDER_KEY } from "./gateway.ts";
import { localSandboxes, pushLocally, runLocally } from "./local-leaf.ts";
import { useRedis } from "./redis.ts";
import { call, obey } from "./scripts.ts";
import { CLAUDE } from "./vendors.ts";

/** What the pinned Claude Code takes these aliases for by itself. */
export const MODELS = {
  haiku: "claude-haiku-5-5",
  sonnet: "claude-sonnet-5-6",
  opus: "claude-opus-5-6",
};

/** The least that makes a bundle one for Claude Code. */
export const NO_CLAUDE_CONTENTS = { neededBy: [], settings: {}, plugins: [], files: [] };

export const bash = (command: string, more = {}) => call("Bash", { command, ...more });

/** The value of one event in the setting `hooks`. An object is what the hook prints. */
export function hook(command: string | object, matcher?: string) {
  const text = typeof command === "string" ? command : `echo '${JSON.stringify(command)}'`;
  return [{ matcher, hooks: [{ type: "command", command: text }] }];
}

export function noticesOf({ events }): string[] {
  return events.flatMap(({ type, message }) => (type === "notice" ? message : []));
}

/** A command that ends each time the leaf, whose `onEvent` this is, says that it waits for it. */
export function untilTheLeafWaits() {
  const file = join(tempDir(), "go");
  return {
    command: `until rm ${file} 2>/dev/null; do sleep 0.02; done`,
    onEvent: ({ message }) => message?.startsWith("The leaf waits") && writeFileSync(file, ""),
  };
}

/** Sandboxes on this machine whose `claude` is the pinned one. `env` is the pool's. */
export function claudeSandboxes(env: NodeJS.ProcessEnv = {}) {
  const PATH = [dirname(CLAUDE), dirname(process.execPath), "/usr/bin", "/bin"].join(":");
  return localSandboxes({ PATH, ...env });
}

/** The pinned Claude Code, real Redis, a scripted model that starts each test as `obey`, and a local shell. */
export function useClaudeLeaves() {
  const store = useRedis();
  const sandboxes = claudeSandboxes();
  const gateways = [];
  const local = {
    store,
    sandboxes,
    model: undefined,
    runtime: undefined,
    judge: undefined,

    /** Behind a gateway of its own. `settings` are the chart's `model` values. */
    async runtimeWith(settings = {}, options = {}) {
      const { models, judge } = await PiRuntime.create({
        baseUrl: local.model.url,
        apiKey: PROVIDER_KEY,
        default: "sonnet",
        aliases: MODELS,
        ...settings,
      });
      local.judge ??= judge;
      const loopback = { port: 0, address: "127.0.0.1", host: "127.0.0.1" };
      const gateway = await ModelGateway.start(models, loopback);
      gateways.push(gateway);
      return new ClaudeRuntime(gateway, options);
    },

    /** Takes the paths of a bundle. `contents.claude` may be partial. */
    push: (tree = {}, contents = {}) =>
      pushLocally(store, tree, {
        ...contents,
        claude: { ...NO_CLAUDE_CONTENTS, ...contents.claude },
      }),

    /** Packs the user's settings and servers as they are, even those that a push would refuse. */
    pushRaw({ settings = {}, servers = undefined, tree = {}, claude = {} }) {
      const files = { ...tree, "prompt/settings-user.json": JSON.stringify(settings) };
      if (servers) files["prompt/mcp.json"] = JSON.stringify({ mcpServers: servers });
      const mcpServers = servers && "prompt/mcp.json";
      const user = "prompt/settings-user.json";
      return local.push(files, { claude: { settings: { user }, mcpServers, ...claude } });
    },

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
      return runLocally(store, fields, { bundle, on, runtime, judge: local.judge, ...options });
    },
  };
  beforeAll(async () => {
    local.model = await startScriptedModel(obey);
    local.runtime = await local.runtimeWith();
  });
  beforeEach(() => {
    local.model.script = obey;
    local.model.requests.length = 0;
  });
  afterAll(() => Promise.all([local.model, ...gateways].map((server) => server.close())));
  return local;
}
