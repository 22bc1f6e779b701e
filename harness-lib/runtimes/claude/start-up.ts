import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { PromoteError } from "../../../core/error.ts";
import { CLAUDE_CODE_VERSION } from "../../../core/versions.ts";
import type { PermissionMode } from "./choices.ts";
import type { Layout } from "./layout/lay-out.ts";
import {
  controlRequest,
  type InitMessage,
  isIdle,
  isSystem,
  type Message,
  userMessage,
} from "./messages.ts";
import { describeExit } from "./process.ts";
import type { Session } from "./session.ts";

const SERVER_POLL_MS = 50;
const MAX_FAULTS = 10;
const REQUESTS = ["initialize", "get_settings", "mcp_status"];

/**
 * Claude Code reports its plugins and servers only as a turn starts. This starts one that calls no
 * model, fires no hook and leaves nothing in the conversation.
 */
const EMPTY_TURN = userMessage([], { shouldQuery: false, client_composed: true });

const names = z.array(z.object({ name: z.string() }));
const initializedSchema = z.object({ commands: names, agents: names });
const settingsSchema = z.object({
  errors: z
    .array(z.object({ file: z.string().default(""), path: z.string(), message: z.string() }))
    .default([]),
});
const serversSchema = z.object({
  mcpServers: z.array(
    z.object({ name: z.string(), status: z.string(), error: z.string().optional() }),
  ),
});

type Server = z.infer<typeof serversSchema>["mcpServers"][number];

export type Expected = Layout["expected"] & {
  mode: PermissionMode;
  entry?: string;
  agent?: string;
};

/**
 * Waits until Claude Code is ready for a prompt, and throws unless all of the bundle has loaded.
 * By itself it would go on without a settings file, a plugin or a server, and end in success.
 */
export async function startUp(session: Session, initialize: object, expected: Expected) {
  session.send(
    controlRequest("initialize", initialize),
    controlRequest("get_settings"),
    EMPTY_TURN,
  );
  const messages = await readUntil(session, isIdle);
  const init = messages.find((message) => isSystem(message, "init"));
  if (!init) throw new PromoteError("start_failed", failureIn(messages));
  checkSettings(answerIn(messages, "get_settings", settingsSchema));
  checkMode(init, expected.mode);
  checkPlugins(init, expected.plugins);
  checkNames(answerIn(messages, "initialize", initializedSchema), expected);
  await checkServers(session, init, expected.mcpServers);
}

/** Gives the last answer to each request, and the last `init` and `result`. */
async function readUntil(session: Session, isLast: (message: Message) => boolean) {
  const kept = new Map<string, Message>();
  for await (const message of session) {
    if (isSystem(message, "init")) checkVersion(message.claude_code_version);
    if (isSystem(message, "init") || message.type === "result") kept.set(message.type, message);
    if (message.type === "control_response" && REQUESTS.includes(message.response.request_id)) {
      kept.set(message.response.request_id, message);
    }
    if (isLast(message)) return [...kept.values()];
  }
  throw await endedEarly(session, [...kept.values()]);
}

function answerIn<T>(messages: Message[], request: string, schema: z.ZodType<T>): T {
  const answer = messages
    .flatMap((message) => (message.type === "control_response" ? message.response : []))
    .find(({ request_id }) => request_id === request);
  const { data } = schema.safeParse(answer?.response);
  if (data) return data;
  const message = `Claude Code did not answer the request ${request}. ${answer?.error ?? ""}`;
  throw new PromoteError("start_failed", message.trim());
}

async function endedEarly(session: Session, messages: Message[]): Promise<PromoteError> {
  // Another version may not know our flags, and would then never say which it is.
  checkVersion(await session.process.version());
  const exit = await session.process.exit();
  const message = `Claude Code ${describeExit(exit)} as it started. ${exit.stderr || failureIn(messages)}`;
  return new PromoteError("start_failed", message);
}

function failureIn(messages: Message[]): string {
  const result = messages.find((message) => message.type === "result");
  return result?.errors.join(" ") || result?.result || "It did not say what it had loaded.";
}

function checkVersion(version: string): void {
  if (version === CLAUDE_CODE_VERSION) return;
  throw new PromoteError(
    "runtime_missing",
    `The harness needs Claude Code ${CLAUDE_CODE_VERSION}, and the \`claude\` in the pool's image gives its version as: ${version.slice(0, 200)}`,
  );
}

function checkSettings({ errors }: z.infer<typeof settingsSchema>): void {
  if (errors.length === 0) return;
  const faults = errors.map(({ file, path, message }) => `${path} in ${file}: ${message}`);
  throw new PromoteError(
    "settings_rejected",
    `Claude Code rejects the bundle's settings, and would run without them. ${listed(faults)}`,
  );
}

function checkMode({ permissionMode }: InitMessage, expected: PermissionMode): void {
  if (permissionMode === expected) return;
  throw new PromoteError(
    "settings_rejected",
    `Claude Code started in the permission mode ${permissionMode}, and not ${expected}. A setting such as permissions.disableBypassPermissionsMode does that, also among the managed settings of the pool's image.`,
  );
}

function checkPlugins({ plugins, plugin_errors }: InitMessage, expected: string[]): void {
  const absent = expected.filter((name) => !plugins.some((plugin) => plugin.name === name));
  const faults = [
    ...absent.map((name) => `The plugin ${name} did not load`),
    ...plugin_errors.map(({ plugin, message }) => `${plugin}: ${message}`),
  ];
  if (faults.length > 0) throw new PromoteError("plugin_failed", listed(faults));
}

function checkNames(loaded: z.infer<typeof initializedSchema>, { entry, agent }: Expected): void {
  if (entry && !loaded.commands.some(({ name }) => name === entry)) {
    throw new PromoteError(
      "unknown_entry",
      `Claude Code does not offer /${entry}. Its frontmatter may have \`paths\` or \`user-invocable: false\`, or the settings may turn it off.`,
    );
  }
  if (agent && !loaded.agents.some(({ name }) => name === agent)) {
    throw new PromoteError("unknown_agent", `Claude Code did not load the agent "${agent}".`);
  }
}

async function checkServers(session: Session, init: InitMessage, expected: string[]) {
  const allConnected = init.mcp_servers.every(({ status }) => status === "connected");
  const servers = allConnected ? [] : await settledServers(session);
  // The settings may turn off a plugin's server.
  const failed = servers.filter(({ name, status }) =>
    status === "disabled" ? expected.includes(name) : status !== "connected",
  );
  const absent = expected.filter((name) => !init.mcp_servers.some((each) => each.name === name));
  const faults = [
    ...absent.map((name) => `The MCP server ${name} did not load`),
    ...init.mcp_server_errors.map(({ name, message }) => `${name}: ${message}`),
    ...(await describeFailed(session, failed.slice(0, MAX_FAULTS))),
  ];
  if (faults.length > 0) throw new PromoteError("mcp_server_failed", listed(faults));
}

/** Claude Code gives a server up after MCP_TIMEOUT, so none is pending for ever. */
async function settledServers(session: Session): Promise<Server[]> {
  for (;;) {
    session.send(controlRequest("mcp_status"));
    const messages = await readUntil(session, ({ type }) => type === "control_response");
    const { mcpServers } = answerIn(messages, "mcp_status", serversSchema);
    if (mcpServers.every(({ status }) => status !== "pending")) return mcpServers;
    await sleep(SERVER_POLL_MS);
  }
}

/** A server that dies is only "Connection closed". Its own words are in a log, which is written at exit. */
async function describeFailed(session: Session, servers: Server[]): Promise<string[]> {
  if (servers.length === 0) return [];
  await session.finish();
  const describe = async ({ name, status, error = status }: Server) => {
    const stderr = await session.process.serverStderr(name);
    return `The MCP server ${name} did not start: ${error}${stderr && `. It printed: ${stderr}`}`;
  };
  return Promise.all(servers.map(describe));
}

function listed(faults: string[]): string {
  const sentences = faults
    .slice(0, MAX_FAULTS)
    .map((fault) => `${fault.trimEnd().replace(/\.$/, "")}.`);
  return (
    sentences.join(" ") +
    (faults.length > MAX_FAULTS ? ` And ${faults.length - MAX_FAULTS} more.` : "")
  );
}
