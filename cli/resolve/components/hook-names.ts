import { parse } from "node:path/posix";
import type { CommandPath } from "../../../core/claude/command-paths.ts";
import { names } from "../../../core/claude/shell/options.ts";
import { digestOf, shortDigest } from "../../../core/digest.ts";
import { HOOK_NAME } from "../../../workflow/coord/hook-command.ts";
import { holdsSecret } from "../../preflight/secrets.ts";
import { programsIn } from "../../preflight/shell.ts";
import { isScriptName } from "../neighbours.ts";
import { type Hook, type HookEntry, invocationOf } from "./hook-schema.ts";
import { asShell, pathsOf } from "./invocation.ts";
import { generatedIn } from "./literals.ts";

/** Programs that only read, reshape or pass on text, and so say nothing of what a hook is for. */
export const PLUMBING = new Set(
  names(`awk basename bash cat cut date dirname env grep head jq nohup sed sh sleep sort tail
    timeout tr uname wc which xargs zsh`),
);
const INTERPRETER = /^(node|perl|python[\d.]*|ruby)$/;
const PACKAGE_RUNNER =
  /\b(?:npx|bunx|uvx|(?:npm|pnpm|yarn|bun|uv|poetry) (?:run|exec|dlx)|python3? -m) (?:-\S+ )*(?:@[\w-]+\/)?([a-z][\w-]*)/;

export function isCoordinationHook({ written }: HookEntry): boolean {
  return JSON.stringify(written ?? null).includes(HOOK_NAME);
}

/**
 * Names each hook after its script, or else its program or its event. Hooks that do different things
 * under one name also get their event, or digits. Each of these names always denies the hook, so no
 * edit of another hook undoes a denial.
 */
export function nameHooks<Entry extends HookEntry>(entries: Entry[], prefix: string) {
  const labelled = entries.map((entry) => {
    const short = `hooks/${prefix}${labelOf(entry)}`;
    const action = JSON.stringify(actionOf(entry.hook) ?? entry.event);
    const digits = shortDigest(digestOf(action)).slice(0, 4);
    return { entry, action, aliases: [short, `${short}-${eventOf(entry)}`, `${short}-${digits}`] };
  });
  const actions = new Map<string, Set<string>>();
  for (const { action, aliases } of labelled)
    for (const alias of aliases)
      actions.set(alias, (actions.get(alias) ?? new Set<string>()).add(action));
  return labelled.map(({ entry, aliases }) => {
    const name = aliases.find((alias) => actions.get(alias)?.size === 1) ?? aliases[0] ?? "";
    return { ...entry, name, aliases };
  });
}

function eventOf({ event }: HookEntry): string {
  return event.replace(/(?<=[a-z])(?=[A-Z])/g, "-").toLowerCase();
}

function actionOf(hook: Hook | undefined): unknown {
  return invocationOf(hook) ?? hook?.prompt ?? hook?.url ?? hook?.tool;
}

function labelOf(entry: HookEntry): string {
  if (isCoordinationHook(entry)) return "promote-coordination";
  const label = [ownLabel(entry), eventOf(entry)]
    .map((text) => text?.normalize().replace(/[^\p{L}\p{N}_.-]+/gu, "-"))
    .find(
      (text) => text && text.length <= 48 && !holdsSecret(text) && generatedIn(text).length === 0,
    );
  return label ?? "unnamed";
}

/** A script among the arguments counts too, since many hooks go through one dispatcher. */
function isHooksScript({ use, root, rest }: CommandPath): boolean {
  if (use === "run") return rest !== "" && !(root === "absolute" && /^(usr\/)?bin\//.test(rest));
  return use === "named" && isScriptName(rest) && (root === "plugin" || /(^|\/)hooks\//.test(rest));
}

function ownLabel(entry: HookEntry): string | undefined {
  const { hook } = entry;
  if (hook?.type === "prompt" || hook?.type === "agent") return `${eventOf(entry)}-${hook.type}`;
  if (hook?.type === "mcp_tool") return hook.tool;
  if (hook?.type === "http") return URL.canParse(hook.url) ? new URL(hook.url).hostname : undefined;
  const invocation = invocationOf(hook);
  if (invocation === undefined) return undefined;
  const script = pathsOf(invocation).findLast(isHooksScript);
  if (script) return parse(script.rest.replaceAll("\\", "/")).name;
  const programs = programsIn(typeof invocation === "string" ? invocation : invocation.join(" "));
  return (
    PACKAGE_RUNNER.exec(asShell(invocation).replaceAll("'", ""))?.[1] ??
    programs.uses.find(({ name }) => !PLUMBING.has(name) && !INTERPRETER.test(name))?.name
  );
}
