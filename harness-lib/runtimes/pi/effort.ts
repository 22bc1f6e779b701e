import type { AgentSession } from "@earendil-works/pi-coding-agent";
import { EFFORTS } from "../../../core/claude/efforts.ts";
import type { Conversation } from "./conversation.ts";

/** Keeps the session at the conversation's effort, which a tool changes when it loads a skill. */
export function followEffort(session: AgentSession, conversation: Conversation): void {
  let applied: string | undefined;
  const apply = () => {
    const { effort, model } = conversation;
    if (effort === applied) return;
    applied = effort;
    const level = EFFORTS.find((each) => each === effort);
    // Pi takes the nearest level that the model has.
    if (level) session.setThinkingLevel(level);
    if (session.thinkingLevel === effort) return;
    const instead = `Its thinking is at "${session.thinkingLevel}".`;
    conversation.notify(`${model.id} has no effort "${effort}". ${instead}`);
  };
  apply();
  session.subscribe(({ type }) => type === "tool_execution_end" && apply());
}
