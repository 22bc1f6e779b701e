import type { Definition } from "../../../core/bundle/manifest.ts";
import type { EventBody } from "../../../core/leaf/result.ts";
import type { Agent } from "../../leaf/agents.ts";
import { revealer } from "./instructions.ts";
import type { LeafContext } from "./leaf-context.ts";
import type { PiModel } from "./models.ts";

type Activity = Exclude<EventBody, { type: "started" | "ended" }>;

interface ConversationOptions {
  model: PiModel;
  effort?: string;
  agent?: Agent;
  /** Absent for the leaf's own. */
  parent?: Conversation;
}

/** The leaf's own conversation with the model, or a subagent's, and what has been loaded into it. */
export class Conversation {
  readonly model: PiModel;
  readonly agent?: Agent;
  /** 0 for the leaf's own. */
  readonly depth: number;
  /** Whether it is in plan mode, which no subagent can leave. */
  readonly isPlanning: boolean;
  readonly maxTurns: number;
  effort?: string;
  /** Gives the instructions and skills that touching a file brings into view, each only once. */
  readonly reveal: (file: string) => string[];
  readonly #leaf: LeafContext;

  constructor(leaf: LeafContext, { model, effort, agent, parent }: ConversationOptions) {
    this.model = model;
    this.effort = effort;
    this.agent = agent;
    this.depth = parent ? parent.depth + 1 : 0;
    this.isPlanning =
      agent?.definition?.planMode ?? parent?.isPlanning ?? leaf.restrictions.includes("plan-mode");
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
