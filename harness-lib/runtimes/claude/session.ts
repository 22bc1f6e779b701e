import { MiB } from "../../../core/bundle/limits.ts";
import { messageOf } from "../../../core/error.ts";
import type { RunningLeaf } from "../../leaf/runtime.ts";
import { serveFindings } from "./findings.ts";
import { askGuard, type Guard } from "./guards.ts";
import { linesOf, TOO_LONG } from "./lines.ts";
import { type ControlRequest, isSystem, type Message, parseMessage } from "./messages.ts";
import type { ClaudeProcess } from "./process.ts";
import { Transcriber } from "./transcript.ts";

const MAX_LINE_BYTES = 8 * MiB;

/** The messages to and from one Claude Code. It records the transcript, and answers Claude Code's requests. */
export class Session {
  readonly process: ClaudeProcess;
  readonly #leaf: RunningLeaf;
  readonly #guards: Guard[];
  readonly #lines: ReturnType<typeof linesOf>;
  readonly #transcriber = new Transcriber();
  #hasPrompt = false;

  constructor(leaf: RunningLeaf, process: ClaudeProcess, guards: Guard[] = []) {
    this.#guards = guards;
    this.process = process;
    this.#leaf = leaf;
    this.#lines = linesOf(process.output(), MAX_LINE_BYTES);
  }

  /** It does not wait, since Claude Code may not read until its own output has been read. */
  send(...messages: object[]): void {
    void this.#write(messages);
  }

  /** An eval's trace starts here, after the messages of the start-up. */
  sendPrompt(prompt: object): void {
    this.#hasPrompt = true;
    this.send(prompt);
  }

  /** Goes on from where the last loop left off, until Claude Code has ended. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Message, void> {
    for (;;) {
      const { done, value: line } = await this.#lines.next();
      if (done) return;
      if (line === TOO_LONG) {
        const message = "A message of over 8 MiB, such as a large image, is left out here.";
        this.#leaf.emit({ type: "notice", message });
        continue;
      }
      const message = parseMessage(line);
      // This waits, so that answers cannot pile up for a pod that asks and never reads.
      if (message?.type === "control_request") await this.#answer(message);
      else if (message) {
        this.#record(message, line);
        yield message;
      }
    }
  }

  /** Lets Claude Code exit, and waits until it has. */
  async finish(): Promise<void> {
    void this.process.closeInput();
    for await (const _ of this);
  }

  #record(message: Message, line: string): void {
    for (const event of this.#transcriber.eventsOf(message)) this.#leaf.emit(event);
    // `claude plugin eval` does not ask for these, so its traces lack them.
    const isOurs = isSystem(message, "session_state_changed") || isSystem(message, "hook_response");
    if (this.#hasPrompt && !isOurs) this.#leaf.trace?.(JSON.parse(line));
  }

  async #answer({ request_id, request }: ControlRequest): Promise<void> {
    let outcome: object;
    try {
      outcome = { subtype: "success", response: await this.#serve(request) };
    } catch (error) {
      outcome = { subtype: "error", error: messageOf(error) };
    }
    return this.#write([{ type: "control_response", response: { request_id, ...outcome } }]);
  }

  async #serve(request: ControlRequest["request"]): Promise<object> {
    switch (request.subtype) {
      case "mcp_message":
        return { mcp_response: serveFindings(this.#leaf, request.message) };
      case "hook_callback":
        return askGuard(this.#guards, request);
      case "elicitation":
        return { action: "decline" };
      default:
        throw new Error("Nobody is here to answer.");
    }
  }

  #write(messages: object[]): Promise<void> {
    return this.process.write(messages.map((message) => `${JSON.stringify(message)}\n`).join(""));
  }
}
