import { randomUUID } from "node:crypto";
import * as z from "zod";
import { hookEntry, WRITE_TOOLS } from "../coord/hook-command.ts";
import { followCost, STREAMING } from "./claude-cost.ts";
import { inspectPastedEntry, warningsOfPipedEntry } from "./claude-entry.ts";
import { CLAUDE_KEYS, childEnvironment } from "./environment.ts";
import { flags, recordsIn } from "./output.ts";
import { describeExit, type Exit, runProcess } from "./process.ts";
import type {
  Budget,
  Credentials,
  LocalSettings,
  Reply,
  Spawner,
  SpawnRequest,
} from "./spawner.ts";

/** Settings can hold keys too. These outrank the user's, and there a blank value means none. */
const KEYLESS = { apiKeyHelper: "", env: Object.fromEntries(CLAUDE_KEYS.map((key) => [key, ""])) };

const NO_AGENTS = [
  ...["Agent", "Task", "Workflow"],
  ...["claude", "codex", "cursor-agent"].map((command) => `Bash(${command}:*)`),
];

export function claudeSpawner({ subscriptionOnly, fullAccess }: LocalSettings): Spawner {
  const env = childEnvironment(subscriptionOnly);
  const hooks = { PreToolUse: [hookEntry("PreToolUse")] };
  const settings = JSON.stringify({ hooks, ...(subscriptionOnly && KEYLESS) });
  return {
    unsupported: ["subagents", "outputs"],
    reportsCost: true,
    local: true,
    probe: (signal) => probe(subscriptionOnly, signal),
    async spawn(request) {
      const { options, note, budget, withoutTools } = request;
      const childId = randomUUID();
      const args = flags({
        "session-id": childId,
        "permission-mode": fullAccess ? "bypassPermissions" : "acceptEdits",
        disallowedTools: withoutTools ? "*" : NO_AGENTS.join(","),
        settings,
        model: options.model,
        effort: options.effort,
        agent: options.agentType,
        "max-turns": options.maxTurns,
        "max-budget-usd": budget?.usd,
        "append-system-prompt": note,
      });
      if (withoutTools) args.push("--tools=", "--strict-mcp-config");
      void request.onStart(childId);
      const child = { childId, args, env: { ...env, ...request.env } };
      const reply = budget ? runStreamed(child, request, budget) : runPiped(child, request);
      return { childId, ...(await reply) };
    },
  };
}

interface Child {
  childId: string;
  args: string[];
  env: NodeJS.ProcessEnv;
}

/** After SIGTERM, Claude Code would not say what it has spent. */
const STOP_WITH = "SIGINT";

async function runPiped(
  { args, env }: Child,
  { prompt, options, cwd, signal }: SpawnRequest,
): Promise<Reply> {
  const input = options.entry ? `/${options.entry} ${prompt}` : asProse(prompt);
  const how = { cwd, env, input, signal, stopWith: STOP_WITH } as const;
  const exit = await runProcess("claude", ["-p", ...args, "--output-format=json"], how);
  return { ...replyOf(exit), warnings: warningsOfPipedEntry(exit.stderr) };
}

/** Only a child whose input is a stream can be asked for its cost while it works. */
async function runStreamed(
  { childId, args, env }: Child,
  request: SpawnRequest,
  budget: Budget,
): Promise<Reply> {
  const { prompt, options, cwd, signal } = request;
  const task = options.entry
    ? { typed: `/${options.entry}`, pasted: prompt.trim() }
    : { typed: asProse(prompt) };
  const dialogue = followCost(task, options.agentType, budget);
  const how = { cwd, env, signal, stopWith: STOP_WITH, ...dialogue } as const;
  const exit = await runProcess("claude", ["-p", ...args, ...STREAMING], how);
  if (dialogue.lacksAgent) {
    const message = `claude has no agent "${options.agentType}".`;
    return { text: "", error: { code: "unknown_agent", message } };
  }
  const reply = replyOf(exit);
  return task.pasted && !reply.error ? { ...reply, ...inspectPastedEntry(childId, env) } : reply;
}

/** Claude Code would take a prompt such as "/tmp is full" for a command. */
function asProse(prompt: string): string {
  return /^\s*\//.test(prompt) ? `Your task:\n${prompt}` : prompt;
}

const resultSchema = z.object({
  type: z.literal("result"),
  subtype: z.string(),
  is_error: z.boolean(),
  result: z.string().default(""),
  errors: z.array(z.string()).default([]),
  terminal_reason: z.string().nullish(),
  num_turns: z.number().optional(),
  total_cost_usd: z.number().optional(),
  usage: z
    .object({
      input_tokens: z.number(),
      cache_creation_input_tokens: z.number().default(0),
      cache_read_input_tokens: z.number().default(0),
      output_tokens: z.number(),
    })
    .optional(),
  permission_denials: z
    .array(z.object({ tool_name: z.string(), tool_input: z.record(z.string(), z.unknown()) }))
    .default([]),
});
type Result = z.infer<typeof resultSchema>;

function replyOf(exit: Exit): Reply {
  const result = recordsIn(exit.stdout, resultSchema).at(-1);
  if (!result) {
    const code = /--agent .* not found/.test(exit.stderr) ? "unknown_agent" : "agent_failed";
    return { text: "", error: { code, message: describeExit("claude", exit) } };
  }
  const { usage } = result;
  return {
    text: result.result,
    error: errorOf(result),
    costUsd: result.total_cost_usd,
    tokens: usage && {
      input: usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens,
      output: usage.output_tokens,
    },
    denied: result.permission_denials.map(describeDenial),
  };
}

function errorOf(result: Result): Reply["error"] {
  const message = result.result || result.errors.join("; ") || result.subtype;
  if (result.subtype === "error_max_budget_usd") return { code: "cost_limit", message };
  if (result.subtype === "error_max_turns") return { code: "max_turns", message };
  if (result.terminal_reason?.startsWith("aborted")) return { code: "agent_failed", message };
  // With no turn, the text is Claude Code's own: an unknown command, or a hook's refusal.
  if (result.is_error || result.num_turns === 0) return { code: "agent_failed", message };
  const writes = result.permission_denials.filter(({ tool_name }) =>
    WRITE_TOOLS.includes(tool_name),
  );
  if (writes.length === 0) return undefined;
  return { code: "writes_denied", message: `Denied: ${writes.map(describeDenial).join(", ")}` };
}

function describeDenial({ tool_name, tool_input }: Result["permission_denials"][number]): string {
  const { file_path, notebook_path, command, url } = tool_input;
  return `${tool_name} ${file_path ?? notebook_path ?? command ?? url ?? ""}`.trim().slice(0, 300);
}

const statusSchema = z.object({
  authMethod: z.string(),
  apiProvider: z.string().optional(),
  apiKeySource: z.string().optional(),
});

/** `auth status` names only the credential that wins, so each kind is asked for without the other. */
async function probe(subscriptionOnly: boolean, signal: AbortSignal): Promise<Credentials> {
  const status = async (withoutKeys: boolean, settings: object) => {
    const args = [...flags({ settings: JSON.stringify(settings) }), "auth", "status"];
    const exit = await runProcess("claude", args, { env: childEnvironment(withoutKeys), signal });
    return recordsIn(exit.stdout, statusSchema)[0];
  };
  const [keyless, keyed] = await Promise.all([
    status(true, KEYLESS),
    subscriptionOnly ? undefined : status(false, { env: { CLAUDE_CODE_OAUTH_TOKEN: "" } }),
  ]);
  const keys: Record<string, string | undefined> = {
    api_key: keyed?.apiKeySource ?? "an API key",
    api_key_helper: "apiKeyHelper",
    oauth_token: "ANTHROPIC_AUTH_TOKEN",
    third_party: keyed?.apiProvider,
  };
  const logins: Record<string, boolean | undefined> = {
    "claude.ai": true,
    oauth_token: true,
    none: false,
    api_key: false,
    api_key_helper: false,
    third_party: false,
  };
  return {
    login: logins[keyless?.authMethod ?? ""],
    key: keys[keyed?.authMethod ?? ""],
    chosen: keyed?.authMethod === "third_party",
  };
}
