import { isObject, type Json, mapValues, SHELL, type Site } from "./site.ts";

/** The events at which a hook decides whether something may happen. */
const GUARDED = ["PreToolUse", "PermissionRequest", "UserPromptSubmit", "UserPromptExpansion"];
export const PROJECT_DIR = /\$\{CLAUDE_PROJECT_DIR\}/g;

/**
 * Adapts a map from events to hooks for a leaf. What is malformed stays so, for Claude Code to report.
 * `inStandIn` is for the project's frontmatter, whose hooks Claude Code gives the stand-in's path.
 */
export function adaptHooks(events: unknown, site: Site, { inStandIn = false } = {}): unknown {
  if (!isObject(events)) return events;
  const adapt = (written: Json, event: string) => {
    const hook = GUARDED.includes(event) ? failingClosed(written) : written;
    site.hasModelGuards ||= event === "PreToolUse" && isModelGuard(hook);
    return throughShell(hook, site, inStandIn);
  };
  return mapValues(events, (groups, event) =>
    mapObjects(groups, (group) => ({
      ...group,
      hooks: mapObjects(group.hooks, (hook) => adapt(hook, event)),
    })),
  );
}

/** For these Claude Code ignores `onFailure`, and only reports that there was no verdict. */
function isModelGuard({ type, onFailure }: Json): boolean {
  return (type === "prompt" || type === "agent") && onFailure === "block";
}

/** By default Claude Code goes ahead when a guard crashes, is missing or times out. */
function failingClosed(hook: Json): Json {
  const isAwaited = !hook.async && !hook.asyncRewake;
  return isAwaited ? { onFailure: "block", ...hook } : hook;
}

/** A hook with `args` is started directly, so it goes through the leaf's shell only if it says so. */
function throughShell(hook: Json, { workspace, scripts }: Site, inStandIn: boolean): Json {
  if (hook.type !== "command" || !Array.isArray(hook.args)) return hook;
  const words = [hook.command, ...hook.args];
  if (!words.every((word) => typeof word === "string")) return hook;
  const namesScript = words.some((word) => scripts.some((path) => word.includes(path)));
  if (!inStandIn && !namesScript) return hook;
  const args = words.map((word) => word.replace(PROJECT_DIR, () => workspace.cwd));
  return { ...hook, command: `${workspace.dir}/${SHELL}`, args: ["--exec", ...args] };
}

function mapObjects(list: unknown, change: (item: Json) => Json): unknown {
  return Array.isArray(list) ? list.map((item) => (isObject(item) ? change(item) : item)) : list;
}

/**
 * Hooks that tell the model what to do instead of editing a read-only folder. Their `if` keeps them
 * from starting for any other file. `advice` has the text for each folder.
 */
export function readOnlyHooks(advice: [folder: string, text: string][]): Json {
  const refusal = (tool: string, [folder, text]: [string, string]) => ({
    type: "command",
    if: `${tool}(/${folder}/**)`,
    command: "sh",
    args: ["-c", 'echo "$0" >&2; exit 2', text],
  });
  const groups = ["Edit", "Write"].map((tool) => ({
    matcher: tool,
    hooks: advice.map((each) => refusal(tool, each)),
  }));
  return { PreToolUse: groups };
}
