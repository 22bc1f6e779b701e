import { MiB } from "../../../core/bundle/limits.ts";
import { PromoteError } from "../../../core/error.ts";
import type { ModelGrant } from "../../leaf/model-access.ts";
import { isSystem, type Message, type ResultMessage } from "./messages.ts";
import { SYNTHETIC, textOf } from "./transcript.ts";

/** How Claude Code asks the model for the rest of an answer that was cut off. */
const GO_ON = "Output token limit hit.";
/** The key of its notification that it has overruled a Stop hook that kept blocking. */
const STOP_HOOK_OVERRULED = "stop-hook-block-cap";
/** The ways in which a turn ends with a whole answer. In the second, a Stop hook said `continue: false`. */
const ANSWERED = ["completed", "stop_hook_prevented"];
const MAX_ANSWER_LENGTH = 8 * MiB;

/** Follows one of Claude Code's turns to its result, which says `success` for much that is none. */
export class Answer {
  /** The model's messages that were cut off, and that its latest goes on from. */
  #earlier = "";
  #latest = { id: "", text: "" };
  #lastHookOutput = "";
  #isStopHookOverruled = false;
  /** How the last task ended. An entry with `context: fork` is one, in a turn that calls no model. */
  #taskStatus?: string;

  follow(message: Message): void {
    if (message.type === "system") this.#followSystem(message);
    if (message.type === "user" && !message.agent_id) {
      const goesOn = textOf(message.message.content).startsWith(GO_ON);
      this.#earlier = goesOn ? this.#said : "";
      this.#latest = { id: "", text: "" };
    }
    if (message.type === "assistant" && !message.agent_id && message.message.model !== SYNTHETIC) {
      // Each block comes by itself. Another id means that a broken call was made again.
      const { id, content } = message.message;
      const before = id === this.#latest.id ? this.#latest.text : "";
      this.#latest = { id, text: before + textOf(content) };
    }
    if (this.#said.length > MAX_ANSWER_LENGTH) {
      throw new PromoteError("model_error", "The answer is over 8 MiB.");
    }
  }

  /** Gives the model's whole answer, which may be empty. Throws if the turn ended any other way. */
  textAt(result: ResultMessage, { failure }: Pick<ModelGrant, "failure">): string {
    const { subtype, is_error, num_turns, local_command, terminal_reason } = result;
    const cause = result.errors.join(" ") || result.result;
    if (subtype === "error_max_turns") {
      throw new PromoteError("max_turns", `There was no answer after ${num_turns - 1} turns.`);
    }
    const isForked = num_turns === 0 && this.#taskStatus !== undefined;
    if (is_error || (isForked && this.#taskStatus !== "completed")) {
      const reason = subtype === "success" ? "model_error" : "runtime_crashed";
      throw failure ?? new PromoteError(reason, cause);
    }
    if (num_turns === 0 && !isForked) {
      throw new PromoteError(local_command ? "expansion_failed" : "stopped_by_hook", cause);
    }
    this.#refuseEarlyEnd(terminal_reason);
    // The result has only the answer's last block.
    return this.#said.trimEnd().endsWith(result.result.trimEnd()) ? this.#said : result.result;
  }

  get #said(): string {
    return this.#earlier + this.#latest.text;
  }

  #followSystem(message: Message): void {
    if (isSystem(message, "hook_response") && message.output) this.#lastHookOutput = message.output;
    if (isSystem(message, "task_notification")) this.#taskStatus = message.status;
    if (isSystem(message, "notification") && message.key === STOP_HOOK_OVERRULED) {
      this.#isStopHookOverruled = true;
    }
  }

  #refuseEarlyEnd(terminalReason = "completed"): void {
    const byHook = (what: string) =>
      new PromoteError("stopped_by_hook", `${what} It said: ${this.#lastHookOutput.trim()}`);
    if (this.#isStopHookOverruled) throw byHook("A Stop hook never let the run end.");
    if (ANSWERED.includes(terminalReason)) return;
    if (terminalReason === "hook_stopped") throw byHook("A hook ended the run before its answer.");
    if (terminalReason === "tool_deferred") {
      throw byHook("A hook deferred a call, and a leaf cannot be resumed.");
    }
    const message = `Claude Code ended the run before its answer, for the reason ${terminalReason}.`;
    throw new PromoteError("runtime_crashed", message);
  }
}
