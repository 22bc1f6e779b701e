import {
  type AgentSession,
  createAgentSession,
  type FileEntry,
  SessionManager,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { PromoteError } from "../../../core/error.ts";
import type { Conversation } from "./conversation.ts";
import { followEffort } from "./effort.ts";
import { preloadedSkills } from "./entry/preload.ts";
import type { LeafContext } from "./leaf-context.ts";
import { rideOutFailures } from "./model-calls.ts";
import { type Answer, observe, textOf } from "./observe.ts";
import { resourcesFor } from "./resources.ts";
import { systemPromptOf } from "./system-prompt.ts";
import { toolsFor } from "./tools/index.ts";
import { traceEvents } from "./trace.ts";

/** As in Claude Code, an answer that is cut off may go on three times, and an empty one once. */
const MAX_CONTINUATIONS = 3;
const CONTINUE =
  "Your message was cut off at the output limit. Go on from exactly where it stopped, without repeating any of it.";
const ANSWER = "Your message was empty. Go on with the task, or give your result.";

/** Runs one conversation on Pi, and gives the model's last message. Anything less is thrown. */
export async function converse(
  leaf: LeafContext,
  conversation: Conversation,
  prompt: string,
): Promise<string> {
  const opening = [prompt, ...(await preloadedSkills(leaf, conversation))].join("\n\n");
  const session = await openSession(leaf, conversation);
  const stop = new AbortController();
  const signal = AbortSignal.any([leaf.signal, stop.signal]);
  const abort = () => void session.abort();
  signal.addEventListener("abort", abort);
  session.subscribe(observe(conversation, stop));
  if (leaf.trace) session.subscribe(traceEvents(leaf, conversation));
  // The answers since the last tool call. Pi drops a failed one from its own list of messages.
  let answers: Answer[] = [];
  session.subscribe((event) => {
    if (event.type === "message_end" && event.message.role === "assistant") {
      answers.push({ ...event.message });
      keepInConversation(event.message);
    }
    if (event.type === "tool_execution_end") answers = [];
    // An abort that comes while Pi prepares the prompt finds nothing to stop.
    if (event.type === "turn_start" && signal.aborted) abort();
  });
  try {
    for (let next: string | undefined = opening; next !== undefined; next = followUp(answers)) {
      signal.throwIfAborted();
      await session.prompt(next, { expandPromptTemplates: false }).catch((error) => {
        stop.abort(new PromoteError("model_error", error.message));
      });
    }
    signal.throwIfAborted();
    return wholeText(answers);
  } finally {
    signal.removeEventListener("abort", abort);
    session.dispose();
  }
}

async function openSession(leaf: LeafContext, conversation: Conversation): Promise<AgentSession> {
  const { cwd } = leaf.workspace;
  const delegate = (child: Conversation, prompt: string) => converse(leaf, child, prompt);
  const customTools = leaf.tools ? toolsFor(leaf, conversation, delegate) : [];
  const tools = customTools.map(({ name }) => name);
  const { session } = await createAgentSession({
    cwd,
    model: conversation.model,
    modelRuntime: leaf.models.runtime,
    resourceLoader: resourcesFor(
      leaf.instructions,
      await systemPromptOf(leaf, conversation, tools),
    ),
    settingsManager: SettingsManager.inMemory(
      {
        cacheWarming: "off",
        retry: { enabled: false, provider: { maxRetries: 0 } },
        images: { autoResize: false },
      },
      { projectTrusted: false },
    ),
    sessionManager: historyFor(leaf, conversation),
    customTools,
    // Only these: a built-in tool that was not replaced would run on the harness.
    tools,
  });
  const { agent } = session;
  agent.streamFunction = rideOutFailures(agent.streamFunction, leaf, conversation);
  followEffort(session, conversation);
  const shortcoming = leaf.models.shortcomingOf(conversation.model);
  if (shortcoming) conversation.notify(shortcoming);
  return session;
}

/** The leaf's own conversation starts from that of the leaf before, and is kept for the next. */
function historyFor(leaf: LeafContext, { depth }: Conversation): SessionManager {
  const { cwd } = leaf.workspace;
  if (depth > 0) return SessionManager.inMemory(cwd);
  const earlier = leaf.earlierConversation as FileEntry[] | undefined;
  const history = SessionManager.inMemory(cwd, undefined, earlier);
  leaf.keepConversation?.(async () => [history.getHeader(), ...history.getEntries()]);
  return history;
}

/** Pi would take a text that is cut off out of the conversation, and the model could not go on from it. */
function keepInConversation(answer: Answer): void {
  const callsTools = answer.content.some(({ type }) => type === "toolCall");
  if (isCutOff(answer) && !callsTools && textOf(answer.content)) answer.stopReason = "stop";
}

/** What to tell a model that has stopped short of a whole answer, if it may try again. */
function followUp(answers: Answer[]): string | undefined {
  const last = answers.at(-1);
  if (last?.stopReason === "length") {
    return answers.filter(isCutOff).length <= MAX_CONTINUATIONS ? CONTINUE : undefined;
  }
  return last && isEmpty(last) && answers.filter(isEmpty).length === 1 ? ANSWER : undefined;
}

/** Pi resolves a prompt that failed, and leaves the cause in the last message. */
function wholeText(answers: Answer[]): string {
  const last = answers.at(-1);
  if (last?.stopReason === "stop" && !isEmpty(last)) {
    return [...answers.filter(isCutOff), last].map(({ content }) => textOf(content)).join("");
  }
  const cause =
    last && isCutOff(last)
      ? `The answer was cut off at the model's output limit, ${MAX_CONTINUATIONS + 1} times.`
      : "The model's answer was empty.";
  throw new PromoteError("model_error", last?.errorMessage ?? cause);
}

function isCutOff({ stopReason }: Answer): boolean {
  return stopReason === "length";
}

function isEmpty({ stopReason, content }: Answer): boolean {
  return stopReason === "stop" && !textOf(content).trim();
}
