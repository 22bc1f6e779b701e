import { findRow } from "../../../core/claude/features/index.ts";
import type { Candidate } from "../collector.ts";
import { keyIn } from "../parts.ts";
import { isLocalAddress } from "./addresses.ts";
import { type Component, type Components, isObject } from "./components.ts";
import { credentialsInFiles, credentialsInHook, refuseCredentials } from "./hook-credentials.ts";
import { isCoordinationHook, nameHooks } from "./hook-names.ts";
import { entriesOfHooks, type Hook, hooksWithOnly, invocationOf } from "./hook-schema.ts";
import { carryInvocation, deniedScript } from "./invocation.ts";
import { onlyNotifies } from "./notifications.ts";

/** One `hooks` object, of a settings file, a plugin or some frontmatter. */
export interface HookSource extends Omit<Component, "name"> {
  hooks: unknown;
  /** `user`, `project`, or the name of the plugin, skill or agent. */
  owner: string;
}

type NamedHook = ReturnType<typeof namedHooks>[number];

/**
 * Sorts the hooks of sources that share one set of names, which start with `prefix`. Gives each
 * source's `hooks` as it travels.
 */
export function collectHooks(sources: HookSource[], prefix: string, components: Components) {
  for (const { hooks, origin, owner } of sources) {
    if (isObject(hooks) || !hooks || (Array.isArray(hooks) && hooks.length === 0)) continue;
    components.collector.drop({ ...keyIn(origin, "hooks", owner), part: "" }, "not_loaded");
  }
  const travelling = namedHooks(sources, prefix).filter((entry) => travels(entry, components));
  for (const entry of travelling) carry(entry, components);
  const kept = new Set(travelling.map(({ written }) => written));
  return sources.map(({ hooks }) => hooksWithOnly(hooks, kept));
}

function namedHooks(sources: HookSource[], prefix: string) {
  const entries = sources.flatMap(({ hooks, ...source }) =>
    entriesOfHooks(hooks)
      .filter(({ event }) => findRow("hook", event)?.support.kind !== "nothing_unattended")
      .map((entry) => ({ ...source, ...entry })),
  );
  return nameHooks(entries, prefix);
}

function travels(entry: NamedHook, components: Components): boolean {
  const { collector, settings } = components;
  const { name, origin, owner, event, hook, aliases } = entry;
  const leave = (reason: Parameters<typeof collector.drop>[1]) =>
    collector.drop(candidate, reason) ?? false;
  const candidate: Candidate = {
    kind: "file",
    origin,
    key: name,
    part: "hooks",
    aliases: [...aliases, `hooks/${owner}/${event}`],
    isGuard: event === "PreToolUse",
  };
  if (!findRow("hook", event)) {
    collector.dropOnce({ ...keyIn(origin, `hooks/${owner}`, event), part: "" }, "unknown_key");
    return false;
  }
  if (isCoordinationHook(entry)) {
    collector.dropOnce({ ...candidate, isGuard: false }, "laptop_only");
    return false;
  }
  if (settings.hooksAreOff) return leave("not_loaded");
  if (collector.isDenied(candidate)) return leave("user_denied");
  const invocation = invocationOf(hook);
  if (invocation !== undefined) {
    if (deniedScript(invocation, entry, components)) return leave("user_denied");
    if (onlyNotifies(invocation, event, entry, components)) return leave("only_notifies");
  }
  return collector.carries(candidate, "hook");
}

function carry(entry: NamedHook, components: Components): void {
  const { event, matcher, hook, problem } = entry;
  if (!hook) {
    const remedy = "Correct it: Claude Code does not run it here either.";
    components.refuse(entry, { problem: `${problem} under ${event}`, remedy });
    return;
  }
  const invocation = invocationOf(hook);
  const files = invocation === undefined ? [] : carryInvocation(invocation, entry, components);
  if (hook.type === "http") checkAddress(hook, entry, components);
  refuseCredentials(
    [...credentialsInHook(hook), ...credentialsInFiles(files)],
    files,
    entry,
    components,
  );
  // A leaf waits for no approval, so such a hook is asked about far fewer calls than here.
  if (event === "PermissionRequest") components.partlyEnforced.add(entry.name);
  components.record(entry, [event, matcher, hook], files);
}

function checkAddress(hook: Hook & { type: "http" }, owner: Component, components: Components) {
  if (isLocalAddress(hook.url)) {
    components.refuse(owner, {
      problem: "posts to this machine, which a pod cannot reach",
      remedy: "Give it an address that the pool can reach.",
    });
  }
  const headers = Object.values(hook.headers ?? {}).join(" ");
  for (const [, name = ""] of headers.matchAll(/\$\{?(\w+)/g))
    if (hook.allowedEnvVars?.includes(name)) components.variables.require(name, owner.name);
}
