import * as z from "zod";
import { messageOf } from "../../../core/error.ts";
import { allowsMcpTool } from "../../../core/evals/tools.ts";
import { refuseEditsInPlanMode } from "../../leaf/plan-mode.ts";
import type { RunningLeaf, TurnRequest } from "../../leaf/runtime.ts";
import { refuseMaskInEdit, refuseMaskInFile } from "../../workspace/copied-mask.ts";
import { FINDING_TOOL_NAME } from "./findings.ts";
import type { Settings } from "./settings.ts";

// The harness's own PreToolUse hooks. Claude Code asks about each call that one matches, over its
// stdin and stdout, and refuses the call if it gets no answer.

/** It has to outlast the longest outage that a leaf waits out. */
const ANSWER_SECONDS = 600;

/** A server's tool may have a field of the same name, and of any type. */
const text = z.string().optional().catch(undefined);

const callbackSchema = z.object({
  callback_id: z.string(),
  input: z.object({
    tool_name: z.string(),
    tool_input: z
      .object({ command: text, file_path: text, content: text, old_string: text, new_string: text })
      .catch({}),
    agent_type: z.string().optional(),
  }),
});

export type ToolCall = z.infer<typeof callbackSchema>["input"];

export interface Guard {
  /** The tools that it is asked about, as in a hook's `matcher`. */
  matcher: string;
  /** Says why the call may not run, if it may not. */
  refusal(call: ToolCall): string | undefined | Promise<string | undefined>;
}

/** Claude Code would promise the model a later turn, and then exit. */
const NO_LATER_TURN: Guard = {
  matcher: "ScheduleWakeup|CronCreate",
  refusal: () =>
    "This run ends with your answer, and nothing can wake it later. Wait with Bash instead, or give your result now.",
};

export function guardsFor(leaf: RunningLeaf, request: TurnRequest, settings: Settings): Guard[] {
  return [
    NO_LATER_TURN,
    ...planModeGuards(leaf, request, settings),
    ...evalCaseGuards(request),
    ...maskGuards(leaf),
  ];
}

/** In a pool without secrets, no edit has to wait for the harness. */
function maskGuards({ workspace }: RunningLeaf): Guard[] {
  if (workspace.secrets.forms.size === 0) return [];
  const refusal = async ({ tool_input: input }: ToolCall) => {
    const { file_path: path = "", content, old_string = "", new_string = "" } = input;
    try {
      if (content === undefined) refuseMaskInEdit(workspace, path, old_string, new_string);
      else await refuseMaskInFile(workspace, workspace.resolve(path), content);
      return undefined;
    } catch (error) {
      return messageOf(error);
    }
  };
  return [{ matcher: "Write|Edit", refusal }];
}

/** A flag withholds Claude Code's own tools from a case. Those of servers are not known that early. */
function evalCaseGuards({ allowedTools }: TurnRequest): Guard[] {
  if (!allowedTools) return [];
  const refusal = ({ tool_name: tool }: ToolCall) =>
    tool === FINDING_TOOL_NAME || allowsMcpTool(allowedTools, tool)
      ? undefined
      : `Permission was denied: the case's allowed_tools lacks ${tool}.`;
  return [{ matcher: "^mcp__.*", refusal }];
}

function planModeGuards(leaf: RunningLeaf, { config }: TurnRequest, { env }: Settings): Guard[] {
  const planners = config?.manifest.agents.filter(({ planMode }) => planMode) ?? [];
  if (planners.length === 0) return [];
  const variables = Object.fromEntries(
    Object.entries(env).flatMap(([name, value]) => (value === null ? [] : [[name, value]])),
  );
  // A subagent takes over its parent's `bypassPermissions`, whatever its own permissionMode says.
  const planMode: Guard = {
    matcher: "Bash|Monitor|Edit|Write|NotebookEdit|Agent|Workflow|EnterWorktree",
    refusal({ agent_type, tool_name, tool_input: { command } }) {
      if (!planners.some(({ name }) => name === agent_type)) return undefined;
      if (command === undefined || !["Bash", "Monitor"].includes(tool_name)) {
        return `Permission was denied: plan mode allows no ${tool_name}. Give your plan as your result.`;
      }
      try {
        refuseEditsInPlanMode(command, { workspace: leaf.workspace, variables });
        return undefined;
      } catch (error) {
        return messageOf(error);
      }
    },
  };
  return [planMode];
}

/** For the `initialize` request. A guard's id is its place in the list. */
export function hooksFor(guards: Guard[]): object {
  const PreToolUse = guards.map(({ matcher }, index) => ({
    matcher,
    hookCallbackIds: [String(index)],
    timeout: ANSWER_SECONDS,
    onFailure: "block",
  }));
  return { hooks: { PreToolUse } };
}

/** Answers a `hook_callback` request. */
export async function askGuard(guards: Guard[], request: unknown): Promise<object> {
  const { callback_id, input } = callbackSchema.parse(request);
  const reason = await guards[Number(callback_id)]?.refusal(input);
  if (reason === undefined) return {};
  return {
    hookSpecificOutput: {
      hookEventName: "PreToolUse",
      permissionDecision: "deny",
      permissionDecisionReason: reason,
    },
  };
}
