import type { Definition } from "../../../core/bundle/manifest.ts";
import type { EventBody } from "../../../core/leaf/result.ts";
import type { Agent } from "./agents.ts";
import { revealer } from "./instructions.ts";
import type { LeafContext } from "./leaf-context.ts";
import type { PiModel } from "./models.ts";

type Activity = Exclude<EventBody, { type: "started" | "ended" }>;

interface ConversationOptions {
  model: PiModel;
  effort?: string;
  agent?: Agent;
  /** 0 for the leaf's own. */
  depth: number;
}

/** The leaf's own conversation with the model, or a subagent's, and what has been loaded into it. */
export class Conversation {
  readonly model: PiModel;
  readonly agent?: Agent;
  readonly depth: number;
  readonly maxTurns: number;
  effort?: string;
  /** Gives the instructions and skills that touching a file brings into view, each only once. */
  readonly reveal: (file: string) => string[];
  readonly #leaf: LeafContext;

  constructor(leaf: LeafContext, { model, effort, agent, depth }: ConversationOptions) {
    this.model = model;
    this.effort = effort;
    this.agent = agent;
    this.depth = depth;
    this.maxTurns = Math.min(leaf.maxTurns, agent?.definition?.maxTurns ?? leaf.maxTurns);
    this.reveal = revealer(leaf.instructions, leaf.workspace.cwd);
    this.#leaf = leaf;
  }

  /**
   * Applies the frontmatter of a skill or command that has been loaded. As in Claude Code, its effort
   * holds for the rest of this conversation, and what it forbids for the rest of the whole leaf.
   */
  adopt({ effort, disallowedTools }: Definition): void {
    this.effort = effort ?? this.effort;
    if (disallowedTools) this.#leaf.forbid(disallowedTools);
  }

  emit(event: Activity): void {
    this.#leaf.emit(this.depth > 0 ? { ...event, agent: this.agent?.name } : event);
  }

  notify(message: string): void {
    this.emit({ type: "notice", message });
  }
}
