import * as z from "zod";
import { childEnvironment } from "./environment.ts";
import { flags, recordsIn } from "./output.ts";
import { describeExit, type Exit, runPlainAgent, runProcess } from "./process.ts";
import type { Credentials, LocalSettings, Reply, Spawner, SpawnRequest } from "./spawner.ts";

export function codexSpawner({ subscriptionOnly, fullAccess }: LocalSettings): Spawner {
  const env = childEnvironment(subscriptionOnly);
  return {
    unsupported: ["maxTurns", "agentType", "entry", "subagents", "outputs"],
    reportsCost: false,
    local: true,
    probe: (signal) => probe(env, signal),
    async spawn(request) {
      const { options, withoutTools } = request;
      const access = fullAccess ? "danger-full-access" : "workspace-write";
      const args = [
        ...["exec", "--json", "--skip-git-repo-check", "--config=agents.enabled=false"],
        ...flags({
          sandbox: withoutTools ? "read-only" : access,
          model: options.model,
          config: options.effort && `model_reasoning_effort=${JSON.stringify(options.effort)}`,
        }),
        ...(withoutTools ? await noTools(env, request) : []),
        "-",
      ];
      return replyOf(await runPlainAgent("codex", args, env, request));
    },
  };
}

/** The sandbox holds neither MCP servers nor apps, and a server can be turned off only by name. */
async function noTools(env: NodeJS.ProcessEnv, { cwd, signal }: SpawnRequest): Promise<string[]> {
  const off = ["shell_tool", "apps", "plugins"].map((name) => `--config=features.${name}=false`);
  const { stdout } = await runProcess("codex", ["mcp", "list", "--json", ...off], {
    cwd,
    env,
    signal,
  });
  const servers = recordsIn(stdout, z.object({ name: z.string() })).map(
    ({ name }) => `${JSON.stringify(name)}={enabled=false}`,
  );
  return [...off, `--config=mcp_servers={${servers.join(",")}}`];
}

const eventSchema = z.object({
  type: z.string(),
  thread_id: z.string().optional(),
  item: z
    .object({
      type: z.string(),
      text: z.string().optional(),
      status: z.string().optional(),
      changes: z.array(z.object({ path: z.string() })).optional(),
    })
    .optional(),
  usage: z.object({ input_tokens: z.number(), output_tokens: z.number() }).optional(),
  error: z.object({ message: z.string() }).optional(),
});
type Item = NonNullable<z.infer<typeof eventSchema>["item"]>;

function replyOf(exit: Exit): Reply {
  const events = recordsIn(exit.stdout, eventSchema);
  const last = (type: string) => events.findLast((event) => event.type === type);
  const items = events.flatMap(({ type, item }) => (type === "item.completed" && item) || []);
  const usage = last("turn.completed")?.usage;
  const denied = deniedWrites(items, exit.stderr);
  const reply: Reply = {
    text: items.findLast(({ type }) => type === "agent_message")?.text ?? "",
    childId: last("thread.started")?.thread_id,
    tokens: usage && { input: usage.input_tokens, output: usage.output_tokens },
    denied,
  };
  if (!last("turn.completed")) {
    const message = last("turn.failed")?.error?.message ?? describeExit("codex", exit);
    reply.error = { code: "agent_failed", message };
  } else if (denied.length > 0) {
    reply.error = { code: "writes_denied", message: `Denied: ${denied.join(", ")}` };
  }
  return reply;
}

/** A patch that the sandbox's policy rejects gives no event, only a line in the log. */
function deniedWrites(items: Item[], log: string): string[] {
  const lastStatus = new Map(
    items.flatMap(({ changes = [], status }) => changes.map(({ path }) => [path, status] as const)),
  );
  const failed = [...lastStatus].filter(([, status]) => status === "failed");
  return [...failed.map(([path]) => `patch ${path}`), ...(log.match(/patch rejected: .*/g) ?? [])];
}

async function probe(env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Credentials> {
  const { stdout, stderr } = await runProcess("codex", ["login", "status"], { env, signal });
  const status = stdout + stderr;
  const key = env.CODEX_API_KEY ? "CODEX_API_KEY" : undefined;
  if (/not logged in/i.test(status)) return { login: false, key };
  if (/API key/i.test(status)) return { login: false, key: key ?? "its stored API key" };
  return { login: /ChatGPT/.test(status) || undefined, key };
}
