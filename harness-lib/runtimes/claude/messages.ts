import * as z from "zod";

// What we read of Claude Code's `stream-json` output. A leaf can write to that stream too, so nothing
// here is trusted with more than the leaf's own result and transcript.

const text = z.string().default("");
const names = z.array(z.object({ name: z.string() }));

const blockSchema = z.object({
  type: z.string(),
  text: z.string().optional(),
  id: z.string().max(256).optional(),
  name: z.string().max(256).optional(),
  input: z.unknown().optional(),
  tool_use_id: z.string().optional(),
  content: z.union([z.string(), z.array(z.object({ text: z.string().optional() }))]).optional(),
  is_error: z.boolean().optional(),
});

/** Only a subagent's messages have these. */
const speaker = {
  agent_id: z.string().max(256).optional(),
  subagent_type: z.string().optional(),
};

const assistantSchema = z.object({
  type: z.literal("assistant"),
  message: z.object({ id: z.string().max(256), model: text, content: z.array(blockSchema) }),
  ...speaker,
});

const userSchema = z.object({
  type: z.literal("user"),
  message: z.object({ content: z.union([z.string(), z.array(blockSchema)]) }),
  ...speaker,
});

const resultSchema = z.object({
  type: z.literal("result"),
  subtype: z.string(),
  is_error: z.boolean(),
  num_turns: z.number(),
  result: text,
  errors: z.array(z.string()).default([]),
  terminal_reason: z.string().optional(),
  /** Set if the prompt was a command that called no model. */
  local_command: z.string().optional(),
});

function system<Subtype extends string, Shape extends z.ZodRawShape>(
  subtype: Subtype,
  shape: Shape,
) {
  return z.object({ type: z.literal("system"), subtype: z.literal(subtype), ...shape });
}

const initSchema = system("init", {
  claude_code_version: z.string(),
  permissionMode: z.string(),
  plugins: names,
  plugin_errors: z.array(z.object({ plugin: text, message: text })).default([]),
  mcp_servers: z.array(z.object({ name: z.string(), status: z.string() })),
  mcp_server_errors: z.array(z.object({ name: text, message: text })).default([]),
});

const systemSchema = z.discriminatedUnion("subtype", [
  initSchema,
  system("session_state_changed", { state: z.string() }),
  system("hook_response", {
    hook_name: z.string(),
    outcome: z.string(),
    exit_code: z.number().optional(),
    output: text,
  }),
  system("informational", { content: z.string(), tag: z.string().optional() }),
  system("permission_denied", { tool_name: z.string(), message: text }),
  system("api_retry", {
    attempt: z.number(),
    retry_delay_ms: z.number(),
    error_status: z.number().nullish(),
    error: text,
  }),
  system("compact_boundary", {}),
  system("task_notification", { status: z.string(), summary: text }),
  system("task_started", { workflow_name: z.string().optional() }),
  system("background_tasks_changed", {
    tasks: z.array(
      z.object({ task_id: z.string(), description: text, ambient: z.boolean().optional() }),
    ),
  }),
  system("notification", { key: z.string() }),
]);

const controlRequestSchema = z.object({
  type: z.literal("control_request"),
  request_id: z.string().max(256),
  request: z.looseObject({ subtype: z.string() }),
});

const controlResponseSchema = z.object({
  type: z.literal("control_response"),
  response: z.object({
    request_id: z.string(),
    response: z.unknown().optional(),
    error: z.string().optional(),
  }),
});

const messageSchema = z.discriminatedUnion("type", [
  assistantSchema,
  userSchema,
  resultSchema,
  systemSchema,
  controlRequestSchema,
  controlResponseSchema,
]);

export type Message = z.infer<typeof messageSchema>;
export type Block = z.infer<typeof blockSchema>;
export type SystemMessage = z.infer<typeof systemSchema>;
export type InitMessage = z.infer<typeof initSchema>;
export type ResultMessage = z.infer<typeof resultSchema>;
export type ControlRequest = z.infer<typeof controlRequestSchema>;

/** Gives nothing for a line that we have no use for, or that is no message at all. */
export function parseMessage(line: string): Message | undefined {
  return parseJson(line, messageSchema);
}

export function parseJson<T>(line: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.safeParse(JSON.parse(line)).data;
  } catch {
    return undefined;
  }
}

export function isSystem<Subtype extends SystemMessage["subtype"]>(
  message: Message,
  subtype: Subtype,
): message is Extract<SystemMessage, { subtype: Subtype }> {
  return message.type === "system" && message.subtype === subtype;
}

/** It comes once a prompt has been answered, and every subagent and workflow has ended. */
export function isIdle(message: Message): boolean {
  return isSystem(message, "session_state_changed") && message.state === "idle";
}

export function userMessage(content: string | [], more: object = {}): object {
  return { type: "user", message: { role: "user", content }, parent_tool_use_id: null, ...more };
}

/** Its id is its subtype, so an answer says only which kind of request it is to. */
export function controlRequest(subtype: string, more: object = {}): object {
  return { type: "control_request", request_id: subtype, request: { subtype, ...more } };
}
