import {
  type AgentSession,
  createAgentSession,
  SessionManager,
  SettingsManager,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import pLimit from "p-limit";
import { PromoteError } from "../../../core/error.ts";
import { type Agent, agentsOf, mayStart, mayUse } from "./agents.ts";
import { resolvePathVariables } from "./entry/expand.ts";
import type { Conversation, LeafContext } from "./leaf-context.ts";
import { type Answer, observe, textOf } from "./observe.ts";
import { resourcesFor } from "./resources.ts";
import { fileTools } from "./tools/files.ts";
import { permitted } from "./tools/permitted.ts";
import { shellTools } from "./tools/shell.ts";
import { findingTool, skillTool, taskTool } from "./tools/workflow.ts";

/** A subagent may have subagents, and those may not. */
const MAX_DEPTH = 2;
const SUBAGENTS_AT_ONCE = 8;

/** Runs one conversation on Pi, and gives the model's last message. Anything less is thrown. */
export async function converse(leaf: LeafContext, conversation: Conversation): Promise<string> {
  const session = await openSession(leaf, conversation);
  const stop = new AbortController();
  const signal = AbortSignal.any([leaf.signal, stop.signal]);
  const abort = () => void session.abort();
  signal.addEventListener("abort", abort);
  session.subscribe(observe(leaf, conversation, stop));
  let last: Answer | undefined;
  session.subscribe((event) => {
    // Pi drops a failed answer from its own list of messages.
    if (event.type === "message_end" && event.message.role === "assistant") last = event.message;
    // An abort that comes while Pi prepares the prompt finds nothing to stop.
    if (event.type === "turn_start" && signal.aborted) abort();
  });
  try {
    signal.throwIfAborted();
    await session.prompt(conversation.prompt, { expandPromptTemplates: false }).catch((error) => {
      stop.abort(new PromoteError("model_error", error.message));
    });
    signal.throwIfAborted();
    return textOfAnswer(last);
  } finally {
    signal.removeEventListener("abort", abort);
    session.dispose();
  }
}

async function openSession(leaf: LeafContext, conversation: Conversation): Promise<AgentSession> {
  const { cwd } = leaf.workspace;
  const definition = conversation.agent?.definition;
  const body = definition && (await leaf.config?.text(definition));
  const customTools = leaf.tools ? toolsFor(leaf, conversation) : [];
  const retry = {
    // `observe` gives up sooner on anything but a rate limit, which only the deadline ends.
    maxRetries: 10_000,
    // Leaves that were refused together should not come back together.
    baseDelayMs: 500 + Math.floor(Math.random() * 500),
    maxAgentDelayMs: 30_000,
    // This layer is the one that obeys Retry-After.
    provider: { maxRetries: 1 },
  };
  const { session } = await createAgentSession({
    cwd,
    model: conversation.model,
    modelRuntime: leaf.models.runtime,
    resourceLoader: resourcesFor(
      leaf.instructions,
      body && resolvePathVariables(body, definition, leaf),
    ),
    settingsManager: SettingsManager.inMemory(
      { cacheWarming: "off", retry, images: { autoResize: false } },
      { projectTrusted: false },
    ),
    sessionManager: SessionManager.inMemory(cwd),
    customTools,
    // Only these: a built-in tool that was not replaced would run on the harness.
    tools: customTools.map(({ name }) => name),
  });
  return session;
}

function toolsFor(leaf: LeafContext, { agent, model, depth }: Conversation): ToolDefinition[] {
  const limit = pLimit(SUBAGENTS_AT_ONCE);
  const delegate = (child: Agent, prompt: string) =>
    limit(() =>
      converse(leaf, {
        prompt,
        agent: child,
        model: leaf.models.resolve(child.model, model),
        depth: depth + 1,
      }),
    );
  // As in Claude Code, a subagent's list of agents has no effect.
  const agents = agentsOf(leaf.config?.manifest).filter(
    ({ name }) => depth > 0 || mayStart(agent ?? {}, name),
  );
  const tools = [
    ...shellTools(leaf),
    ...fileTools(leaf),
    ...(leaf.config ? [skillTool(leaf, leaf.config)] : []),
    ...(leaf.subagents && depth < MAX_DEPTH ? [taskTool(leaf, agents, delegate)] : []),
  ];
  return [
    ...permitted(tools, leaf.denied)
      .filter(({ name }) => mayUse(agent ?? {}, name))
      .map(ordered),
    findingTool(leaf),
  ];
}

/** Pi runs a turn's calls at once. As in Claude Code, those that can change something keep their order. */
function ordered(tool: ToolDefinition): ToolDefinition {
  return ["bash", "write", "edit"].includes(tool.name)
    ? { ...tool, executionMode: "sequential" }
    : tool;
}

/** Pi resolves a prompt that failed, and leaves the cause in the last message. */
function textOfAnswer(last: Answer | undefined): string {
  const text = textOf(last?.content);
  if (last?.stopReason === "stop" && text.trim()) return text;
  const cause =
    last?.stopReason === "length"
      ? "The answer was cut off at the model's output limit."
      : "The model's answer was empty.";
  throw new PromoteError("model_error", last?.errorMessage ?? cause);
}
