import type { RunningLeaf } from "../../leaf/runtime.ts";
import { controlRequest, isIdle, isSystem, type Message, userMessage } from "./messages.ts";
import type { Session } from "./session.ts";

/**
 * Ends the session when the model has answered and nothing is left to wake it. Claude Code is idle
 * while a command runs in the background, and tells the model when that ends. But a server never
 * ends, so commands are stopped after `patienceSeconds`.
 */
export class Finisher implements Disposable {
  /** Whether Claude Code has been told that nothing more will come. */
  isFinished = false;
  readonly #session: Session;
  readonly #leaf: RunningLeaf;
  readonly #patienceSeconds: number;
  #commands: { task_id: string; description: string }[] = [];
  #timer?: NodeJS.Timeout;

  constructor(session: Session, leaf: RunningLeaf, patienceSeconds: number) {
    this.#session = session;
    this.#leaf = leaf;
    this.#patienceSeconds = patienceSeconds;
  }

  follow(message: Message): void {
    if (isSystem(message, "background_tasks_changed")) {
      this.#commands = message.tasks.filter(({ ambient }) => !ambient);
    }
    if (isSystem(message, "session_state_changed")) clearTimeout(this.#timer);
    if (!isIdle(message) || this.isFinished) return;
    if (this.#commands.length > 0) this.#wait();
    else this.#finish();
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
  }

  #wait(): void {
    const seconds = this.#patienceSeconds;
    const message = `The leaf waits up to ${seconds} s for what runs in the background: ${this.#named()}`;
    this.#leaf.emit({ type: "notice", message });
    this.#timer = setTimeout(() => this.#stopCommands(), seconds * 1000);
  }

  /** The model is told, since its last answer may only have said that it was waiting. */
  #stopCommands(): void {
    if (this.#commands.length === 0) return void this.#finish();
    this.#session.send(
      ...this.#commands.map(({ task_id }) => controlRequest("stop_task", { task_id })),
      userMessage(
        `This run has to end, so these background commands were stopped before they had finished: ${this.#named()}\nOnly your last message is returned. Give your whole result now.`,
      ),
    );
  }

  #finish(): void {
    this.isFinished = true;
    void this.#session.process.closeInput();
  }

  #named(): string {
    return this.#commands.map(({ description }) => description).join("; ");
  }
}
