/**
 * What an agent sets for the commands that it runs. A child that inherits these takes itself for
 * part of that conversation. Other variables with these prefixes are the user's configuration and
 * credentials, and stay.
 */
const PER_CONVERSATION = [
  /^(CLAUDECODE|AI_AGENT)$/,
  /^CLAUDE_(PID|EFFORT|PROJECT_DIR|ENV_FILE|JOB_DIR|SESSION_.*|PLUGIN_(ROOT|DATA)|AGENT_SDK_VERSION)$/,
  /^CLAUDE_CODE_(ENTRYPOINT|EXECPATH|SSE_PORT|SIMPLE|TASK_LIST_ID|MESSAGING_.*|AGENT_(ID|NAME|TYPE))$/,
  /^CLAUDE_CODE_(\w+_)?SESSION(_(ID|NAME|KIND|LOG|ATTENDED|ACCESS_TOKEN))?$/,
  /^CODEX_(CI|VERSION|SANDBOX.*|MANAGED_.*|INTERNAL_.*|(THREAD|SESSION|TURN)_ID)$/,
  /^CURSOR_(AGENT|CLI|SANDBOX.*|INVOKED_AS|PROJECT_DIR|.*(TRACE|SESSION|CONVERSATION|CHAT)_ID)$/,
];

/** Whatever makes Claude Code bill something other than a subscription. */
export const CLAUDE_KEYS = [
  "ANTHROPIC_API_KEY",
  "ANTHROPIC_AUTH_TOKEN",
  "CLAUDE_CODE_USE_BEDROCK",
  "CLAUDE_CODE_USE_VERTEX",
  "CLAUDE_CODE_USE_FOUNDRY",
  "CLAUDE_CODE_USE_MANTLE",
  "CLAUDE_CODE_USE_ANTHROPIC_AWS",
  "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
  "CLAUDE_CODE_USE_GATEWAY",
];

const KEYS = [...CLAUDE_KEYS, "CODEX_API_KEY", "OPENAI_API_KEY", "CURSOR_API_KEY"];

/** Variables are deleted, because an empty one still counts as set. */
export function childEnvironment(withoutKeys: boolean): NodeJS.ProcessEnv {
  const dropped = (name: string) =>
    PER_CONVERSATION.some((pattern) => pattern.test(name)) || (withoutKeys && KEYS.includes(name));
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !dropped(name)));
}
