import { parse } from "node:path/posix";
import { names } from "../../../core/claude/shell/options.ts";
import { digestOf, shortDigest } from "../../../core/digest.ts";
import { HOOK_NAME } from "../../../workflow/coord/hook-command.ts";
import { holdsSecret } from "../../preflight/secrets.ts";
import { programsIn } from "../../preflight/shell.ts";
import { type Hook, type HookEntry, invocationOf } from "./hook-schema.ts";
import { asShell, pathsOf } from "./invocation.ts";

/** Programs that only read, reshape or pass on text, and so say nothing of what a hook is for. */
export const PLUMBING = new Set(
  names(`awk basename bash cat cut date dirname env grep head jq nohup sed sh sleep sort tail
    timeout tr uname wc which xargs zsh`),
);
const PACKAGE_RUNNER =
  /\b(?:npx|bunx|uvx|(?:npm|pnpm|yarn|bun|uv|poetry) (?:run|exec|dlx)|python3? -m) (?:-\S+ )*(?:@[\w-]+\/)?([a-z][\w-]*)/;

export function isCoordinationHook({ written }: HookEntry): boolean {
  return JSON.stringify(written ?? null).includes(HOOK_NAME);
}

/**
 * Names each hook after its script, or else its program or its event, so that no edit of another
 * hook renames it. Hooks that do different things under one name also get digits that tell them
 * apart, and the name without those means them all.
 */
export function nameHooks<Entry extends HookEntry>(entries: Entry[], prefix: string) {
  const labelled = entries.map((entry) => {
    const short = `hooks/${prefix}${labelOf(entry)}`;
    const action = JSON.stringify(actionOf(entry.hook) ?? entry.event);
    return { entry, short, full: `${short}-${shortDigest(digestOf(action)).slice(0, 4)}` };
  });
  const fullNames = new Map<string, Set<string>>();
  for (const { short, full } of labelled)
    fullNames.set(short, (fullNames.get(short) ?? new Set<string>()).add(full));
  return labelled.map(({ entry, short, full }) => {
    const name = fullNames.get(short)?.size === 1 ? short : full;
    return { ...entry, name, aliases: [short, full] };
  });
}

function actionOf(hook: Hook | undefined): unknown {
  return invocationOf(hook) ?? hook?.prompt ?? hook?.url ?? hook?.tool;
}

function labelOf(entry: HookEntry): string {
  if (isCoordinationHook(entry)) return "promote-coordination";
  const label = [
    ownLabel(entry.hook),
    entry.event.replace(/(?<=[a-z])(?=[A-Z])/g, "-").toLowerCase(),
  ]
    .map((text) => text?.normalize().replace(/[^\p{L}\p{N}_.-]+/gu, "-"))
    .find((text) => text && text.length <= 48 && !holdsSecret(text));
  return label ?? "unnamed";
}

function ownLabel(hook: Hook | undefined): string | undefined {
  if (hook?.type === "mcp_tool") return hook.tool;
  if (hook?.type === "http") return URL.canParse(hook.url) ? new URL(hook.url).hostname : undefined;
  const invocation = invocationOf(hook);
  if (invocation === undefined) return undefined;
  const script = pathsOf(invocation).findLast(
    ({ use, root, rest }) =>
      use === "run" && rest && !(root === "absolute" && /^(usr\/)?bin\//.test(rest)),
  );
  if (script) return parse(script.rest).name;
  const programs = programsIn(typeof invocation === "string" ? invocation : invocation.join(" "));
  return (
    PACKAGE_RUNNER.exec(asShell(invocation).replaceAll("'", ""))?.[1] ??
    programs.uses.find(({ name }) => !PLUMBING.has(name))?.name
  );
}
