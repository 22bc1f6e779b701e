import type { ToolDefinition } from "@earendil-works/pi-coding-agent";
import { agentsOf } from "../../../leaf/agents.ts";
import { mayStart, mayUse } from "../agents.ts";
import type { Conversation } from "../conversation.ts";
import type { LeafContext } from "../leaf-context.ts";
import { bashTool } from "./bash.ts";
import { fileTools } from "./files.ts";
import { permitted } from "./permitted.ts";
import { searchTools } from "./search.ts";
import { type Delegate, findingTool, skillTool, taskTool } from "./workflow.ts";

/** A subagent may have subagents, and those may not. */
const MAX_DEPTH = 2;

/** The tools that a conversation is offered. */
export function toolsFor(
  leaf: LeafContext,
  conversation: Conversation,
  delegate: Delegate,
): ToolDefinition[] {
  const { agent = {}, depth, isPlanning } = conversation;
  // As in Claude Code, a subagent's list of agents has no effect.
  const agents = agentsOf(leaf.config?.manifest).filter(
    ({ name }) => depth > 0 || mayStart(agent, name),
  );
  const mayDelegate = leaf.subagents && depth < MAX_DEPTH;
  const tools = [
    bashTool(leaf, conversation),
    ...searchTools(leaf),
    ...fileTools(leaf, conversation),
    ...(leaf.config ? [skillTool(leaf, conversation, leaf.config)] : []),
    ...(mayDelegate ? [taskTool(leaf, conversation, agents, delegate)] : []),
  ];
  const offered = permitted(tools, leaf)
    .filter(({ name }) => mayUse(agent, name))
    .filter(({ name }) => !isPlanning || !["write", "edit"].includes(name));
  return [...offered.map(ordered), findingTool(leaf)];
}

/** Pi runs a turn's calls at once. As in Claude Code, those that can change something keep their order. */
function ordered(tool: ToolDefinition): ToolDefinition {
  return ["bash", "write", "edit", "skill"].includes(tool.name)
    ? { ...tool, executionMode: "sequential" }
    : tool;
}
