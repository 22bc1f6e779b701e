import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { PromoteError } from "../../../core/error.ts";
import { CLAUDE_CODE_VERSION } from "../../../core/versions.ts";
import type { Layout } from "./layout/lay-out.ts";
import {
  controlRequest,
  type InitMessage,
  isIdle,
  isSystem,
  type Message,
  userMessage,
} from "./messages.ts";
import type { Session } from "./session.ts";

const SERVER_POLL_MS = 50;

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

export type Expected = Layout["expected"] & { entry?: string; agent?: string };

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
  checkPlugins(init, expected.plugins);
  checkNames(answerIn(messages, "initialize", initializedSchema), expected);
  await checkServers(session, init, expected.mcpServers);
}

/** Gives the last answer to each request, and the last `init` and `result`. */
async function readUntil(session: Session, isLast: (message: Message) => boolean) {
  const kept = new Map<string, Message>();
  for (;;) {
    const message = await session.next();
    if (!message) throw await endedEarly(session, [...kept.values()]);
    if (isSystem(message, "init")) checkVersion(message.claude_code_version);
    if (isSystem(message, "init") || message.type === "result") kept.set(message.type, message);
    if (message.type === "control_response" && REQUESTS.includes(message.response.request_id)) {
      kept.set(message.response.request_id, message);
    }
    if (isLast(message)) return [...kept.values()];
  }
}

const REQUESTS = ["initialize", "get_settings", "mcp_status"];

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
  const { code, stderr } = await session.process.exit();
  const how = code === undefined ? "was killed" : `exited with ${code}`;
  const message = `Claude Code ${how} as it started. ${stderr || failureIn(messages)}`;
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
      `Claude Code does not offer /${entry}. Its frontmatter may say \`user-invocable: false\`, or the settings may turn it off.`,
    );
  }
  if (agent && !loaded.agents.some(({ name }) => name === agent)) {
    throw new PromoteError("unknown_agent", `Claude Code did not load the agent "${agent}".`);
  }
}

async function checkServers(session: Session, init: InitMessage, expected: string[]) {
  const isConnected = ({ status }: { status: string }) => status === "connected";
  const servers = init.mcp_servers.every(isConnected) ? [] : await settledServers(session);
  const absent = expected.filter((name) => !init.mcp_servers.some((each) => each.name === name));
  const faults = [
    ...absent.map((name) => `The MCP server ${name} did not load`),
    ...init.mcp_server_errors.map(({ name, message }) => `${name}: ${message}`),
    ...servers
      .filter((server) => !isConnected(server))
      .map(({ name, status, error }) => `The MCP server ${name} did not start: ${error ?? status}`),
  ];
  if (faults.length > 0) throw new PromoteError("mcp_server_failed", listed(faults));
}

/** Claude Code gives a server up after MCP_TIMEOUT, so none is pending for ever. */
async function settledServers(session: Session) {
  for (;;) {
    session.send(controlRequest("mcp_status"));
    const messages = await readUntil(session, ({ type }) => type === "control_response");
    const { mcpServers } = answerIn(messages, "mcp_status", serversSchema);
    if (mcpServers.every(({ status }) => status !== "pending")) return mcpServers;
    await sleep(SERVER_POLL_MS);
  }
}

function listed(faults: string[]): string {
  const sentences = faults.slice(0, 10).map((fault) => fault.replace(/\.?\s*$/, "."));
  return sentences.join(" ") + (faults.length > 10 ? ` And ${faults.length - 10} more.` : "");
}
