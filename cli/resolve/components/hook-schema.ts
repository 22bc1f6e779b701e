import * as z from "zod";
import { objectOf } from "./components.ts";
import type { Invocation } from "./invocation.ts";

const common = z.looseObject({
  timeout: z.number().positive().optional(),
  if: z.string().optional(),
  async: z.boolean().optional(),
  once: z.boolean().optional(),
});

/** Claude Code skips a hook that is not like this, and reports an error, which would fail every leaf. */
const hookSchema = z.discriminatedUnion("type", [
  common.extend({
    type: z.literal("command"),
    command: z.string(),
    args: z.array(z.string()).optional(),
  }),
  common.extend({ type: z.literal(["prompt", "agent"]), prompt: z.string() }),
  common.extend({
    type: z.literal("http"),
    url: z.string(),
    headers: z.record(z.string(), z.string()).optional(),
    allowedEnvVars: z.array(z.string()).optional(),
  }),
  common.extend({ type: z.literal("mcp_tool"), server: z.string(), tool: z.string() }),
]);

const groupsSchema = z.array(
  z.looseObject({ matcher: z.string().optional(), hooks: z.array(z.unknown()) }),
);

export type Hook = z.infer<typeof hookSchema>;

/** One hook of a `hooks` object, or a part of the object that is not valid. */
export interface HookEntry {
  event: string;
  matcher?: string;
  /** The very object that the file holds. */
  written: unknown;
  hook?: Hook;
  /** Why it is no hook. */
  problem?: string;
}

export function entriesOfHooks(hooks: unknown): HookEntry[] {
  return Object.entries(objectOf(hooks)).flatMap(([event, written]): HookEntry[] => {
    const { data: groups } = groupsSchema.safeParse(written ?? []);
    if (!groups) return [{ event, written, problem: 'is not a list of { "matcher", "hooks" }' }];
    return groups.flatMap(({ matcher, hooks: list }) =>
      list.map((each) => {
        const { data: hook, error } = hookSchema.safeParse(each);
        const problem =
          error && `has a missing or wrong "${String(error.issues[0]?.path[0] ?? "type")}"`;
        return { event, matcher, written: each, hook, problem };
      }),
    );
  });
}

/** A `hooks` object with only the hooks in `kept`, in the order in which they were written. */
export function hooksWithOnly(hooks: unknown, kept: Set<unknown>): Record<string, unknown> {
  const events = Object.entries(objectOf(hooks)).map(([event, written]) => {
    const groups = (groupsSchema.safeParse(written).data ?? [])
      .map((group) => ({ ...group, hooks: group.hooks.filter((hook) => kept.has(hook)) }))
      .filter((group) => group.hooks.length > 0);
    return [event, groups] as const;
  });
  return Object.fromEntries(events.filter(([, groups]) => groups.length > 0));
}

export function invocationOf(hook: Hook | undefined): Invocation | undefined {
  if (hook?.type !== "command") return undefined;
  return hook.args ? [hook.command, ...hook.args] : hook.command;
}
