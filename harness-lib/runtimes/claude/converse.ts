import { PromoteError } from "../../../core/error.ts";
import type { ModelGrant } from "../../leaf/model-access.ts";
import type { RunningLeaf } from "../../leaf/runtime.ts";
import { Answer } from "./answer.ts";
import { Finisher } from "./finisher.ts";
import { isIdle, isSystem, type Message } from "./messages.ts";
import { describeExit } from "./process.ts";
import type { Session } from "./session.ts";
import { SYNTHETIC } from "./transcript.ts";

export interface Conversation {
  leaf: RunningLeaf;
  session: Session;
  grant: ModelGrant;
  /** How long commands that the model left running are waited for. */
  backgroundSeconds: number;
  /** As in the layout. */
  hasModelGuards: boolean;
}

/**
 * Sends the prompt, and gives the model's last message. Anything less is thrown. One prompt may take
 * several of Claude Code's turns, since a task that ends in the background starts another.
 */
export async function converse(conversation: Conversation, prompt: object): Promise<string> {
  const { leaf, session, grant, backgroundSeconds } = conversation;
  using finisher = new Finisher(session, leaf, backgroundSeconds);
  const countTurns = turnCounter(leaf.maxTurns);
  let answer = new Answer();
  /** Absent while a turn is under way. */
  let text: string | undefined;
  session.sendPrompt(prompt);
  for await (const message of session) {
    if (isSystem(message, "init")) text = undefined;
    countTurns(message);
    if (conversation.hasModelGuards) requireVerdict(message);
    answer.follow(message);
    finisher.follow(message);
    if (message.type === "result") {
      text = answer.textAt(message, grant);
      answer = new Answer();
    }
  }
  if (text === undefined || !finisher.isFinished) throw await crashOf(session);
  if (!text.trim()) throw new PromoteError("model_error", "The model's answer was empty.");
  return text;
}

/** Adds a message to the conversation, ahead of the prompt. Throws if Claude Code does not take it. */
export async function preload(session: Session, preloaded: object): Promise<void> {
  session.send(preloaded);
  for await (const message of session) {
    if (isIdle(message)) return;
    // Such a turn has a text only to say what went wrong.
    if (message.type === "result" && (message.is_error || message.result)) {
      const cause = message.errors.join(" ") || message.result;
      throw new PromoteError("expansion_failed", `Cannot load one of the agent's skills. ${cause}`);
    }
  }
  throw await crashOf(session);
}

function requireVerdict(message: Message): void {
  if (!isSystem(message, "informational") || message.tag !== "hook_no_verdict") return;
  throw new PromoteError(
    "stopped_by_hook",
    `A PreToolUse hook gave no verdict, and the call that it was to check may have begun. Claude Code does not refuse a call for a prompt or agent hook that fails, so the leaf is stopped. Give the hook a longer timeout, or "onFailure": "continue".`,
  );
}

async function crashOf(session: Session): Promise<PromoteError> {
  const exit = await session.process.exit();
  const message = `Claude Code ${describeExit(exit)} before it had finished. ${exit.stderr}`;
  return new PromoteError("runtime_crashed", message.trim());
}

/** `--max-turns` starts from nothing each time that the model is woken, and this goes on counting. */
function turnCounter(maxTurns: number): (message: Message) => void {
  let turns = 0;
  let lastId: string | undefined;
  return (message) => {
    if (message.type !== "assistant" || message.agent_id) return;
    const { id, model, content } = message.message;
    // Each block of an answer is a message of its own.
    if (id !== lastId && model !== SYNTHETIC) turns += 1;
    lastId = id;
    if (turns > maxTurns && content.some(({ type }) => type === "tool_use")) {
      throw new PromoteError("max_turns", `There was no answer after ${maxTurns} turns.`);
    }
  };
}
