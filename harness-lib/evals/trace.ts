import * as z from "zod";
import { MiB } from "../../core/bundle/limits.ts";
import { CannotGrade } from "./cannot-grade.ts";

/** A replica holds the traces of all its running cases. */
const MAX_CHARACTERS = 16 * MiB;

/** What graders need of a line of Claude Code's stream-json. */
const messageSchema = z.object({
  type: z.string(),
  subtype: z.string().optional(),
  error: z.unknown().optional(),
  parent_tool_use_id: z.string().nullish(),
  message: z
    .object({
      id: z.string().optional(),
      content: z.array(
        z.object({
          type: z.string(),
          text: z.string().optional(),
          id: z.string().optional(),
          name: z.string().optional(),
          input: z.unknown().optional(),
          tool_use_id: z.string().optional(),
        }),
      ),
    })
    .optional()
    .catch(undefined),
});

type Message = z.infer<typeof messageSchema>;

export interface ToolCall {
  tool: string;
  /** As JSON. */
  input: string;
}

/** All that happened in a run, its subagents' part too, where a leaf's transcript is shortened. */
export class Trace {
  /** The latest text of the leaf's own conversation. */
  lastText = "";
  /** The words of a model call that failed for good. A subagent's does not end the run. */
  modelFailure?: string;
  hasRetried = false;
  readonly #lines: string[] = [];
  readonly #calls: ToolCall[] = [];
  readonly #answers = new Set<string | undefined>();
  readonly #runningTools = new Set<string | undefined>();
  #characters = 0;
  #lastAt = Date.now();

  add(raw: object): void {
    const line = JSON.stringify(raw);
    this.#lastAt = Date.now();
    this.#characters += line.length;
    if (!this.#isOverfull) this.#lines.push(line);
    const message = messageSchema.safeParse(raw).data;
    if (message?.type === "assistant") this.#addAnswer(message);
    if (message?.subtype === "api_retry") this.hasRetried = true;
    for (const { tool_use_id: id } of message?.message?.content ?? []) {
      if (id) this.#runningTools.delete(id);
    }
  }

  get lines(): string[] {
    return this.#whole(this.#lines);
  }

  get calls(): ToolCall[] {
    return this.#whole(this.#calls);
  }

  get turns(): number {
    return this.#answers.size;
  }

  /** For how many seconds the run has been waiting for a model, with no tool at work. */
  get silentSeconds(): number {
    return this.#runningTools.size > 0 ? 0 : (Date.now() - this.#lastAt) / 1000;
  }

  #addAnswer({ message, error, parent_tool_use_id: parent }: Message): void {
    const blocks = message?.content ?? [];
    const text = blocks.flatMap((block) => block.text ?? []).join("\n");
    if (error) {
      this.modelFailure = text || String(error);
      return;
    }
    this.#answers.add(message?.id);
    if (text && !parent) this.lastText = text;
    for (const { type, id, name = "", input } of blocks) {
      if (type !== "tool_use") continue;
      if (!this.#isOverfull) this.#calls.push({ tool: name, input: JSON.stringify(input ?? {}) });
      // A subagent works only through tools of its own.
      if (name !== "Agent") this.#runningTools.add(id);
    }
  }

  get #isOverfull(): boolean {
    return this.#characters > MAX_CHARACTERS;
  }

  #whole<T>(list: T[]): T[] {
    if (this.#isOverfull) throw new CannotGrade("The trace is over the limit of 16 MiB.");
    return list;
  }
}
