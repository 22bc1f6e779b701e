import type { Grade } from "../../core/evals/grade.ts";
import { type EventBody, type Finding, NO_USAGE, type Usage } from "../../core/leaf/result.ts";

const MAX_EVENTS = 2000;
const MAX_FIELD_LENGTH = 4000;
const MAX_FINDINGS = 100;

export interface Progress {
  usage: Usage;
  findings: Finding[];
  grade?: Grade;
  /** What was checked out. */
  commit?: string;
  /** The id of the first model that was called. */
  model?: string;
}

interface Listeners {
  onEvent?(event: EventBody): void;
  onProgress?(progress: Progress): void;
}

/** What a leaf has done so far. Everything that leaves it is masked and bounded. */
export class Recorder {
  progress: Progress;
  /** The last event's message if it was a notice, which then says what the leaf is waiting for. */
  pendingNotice = "";
  readonly #mask: (text: string) => string;
  readonly #listeners: Listeners;
  #events = 0;

  constructor(mask: (text: string) => string, listeners: Listeners, spent = NO_USAGE) {
    this.progress = { usage: spent, findings: [] };
    this.#mask = mask;
    this.#listeners = listeners;
  }

  emit(event: EventBody): void {
    this.pendingNotice = event.type === "notice" ? event.message : "";
    this.#events += 1;
    if (this.#events === MAX_EVENTS) {
      this.#listeners.onEvent?.({
        type: "notice",
        message: "The transcript is full, and ends here.",
      });
    }
    if (this.#events >= MAX_EVENTS) return;
    const fields = Object.entries(event).map(([key, value]) => [
      key,
      typeof value === "string" ? shorten(this.#mask(value)) : value,
    ]);
    this.#listeners.onEvent?.(Object.fromEntries(fields));
  }

  spend(usage: Usage, model?: string): void {
    this.#update({
      usage: addUsage(this.progress.usage, usage),
      model: this.progress.model ?? model,
    });
  }

  checkedOut(commit: string): void {
    this.#update({ commit });
  }

  report({ title, body }: Finding): void {
    const { findings } = this.progress;
    if (findings.length >= MAX_FINDINGS)
      throw new Error(`A leaf may report ${MAX_FINDINGS} findings.`);
    this.#update({ findings: [...findings, { title: this.#mask(title), body: this.#mask(body) }] });
  }

  grade({ graders, error, ...rest }: Grade): void {
    const shown = (text: string) => shorten(this.#mask(text));
    const verdicts = graders.map((each) => ({ ...each, explanation: shown(each.explanation) }));
    this.#update({ grade: { ...rest, graders: verdicts, error: error && shown(error) } });
  }

  #update(change: Partial<Progress>): void {
    this.progress = { ...this.progress, ...change };
    this.#listeners.onProgress?.(this.progress);
  }
}

function addUsage(a: Usage, b: Usage): Usage {
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
    cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
    costUsd: a.costUsd === null || b.costUsd === null ? null : a.costUsd + b.costUsd,
    turns: a.turns + b.turns,
  };
}

/** Mask the text first, since the cut may fall in a secret. */
export function shorten(text: string): string {
  const over = text.length - MAX_FIELD_LENGTH;
  return over > 0 ? `${text.slice(0, MAX_FIELD_LENGTH)}… [${over} more characters]` : text;
}
