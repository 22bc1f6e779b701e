import { untidyLaptop } from "./build.ts";
import { rawOf } from "./bundles.ts";

export const SHARED = ".claude/settings.json";
export const LOCAL = ".claude/settings.local.json";
export const USER = "~/.claude/settings.json";

/** The hooks of one event. A string is a command. */
export const hooksOf = (...hooks: unknown[]) => [
  {
    hooks: hooks.map((hook) =>
      typeof hook === "string" ? { type: "command", command: hook } : hook,
    ),
  },
];

/** Builds a laptop that has one command beside `tree`, and reads what travels for Claude Code. */
export function carried(tree: Record<string, unknown>, options = {}) {
  const built = untidyLaptop({ ".claude/commands/go.md": "Go.", ...tree }).build(options);
  const { claude } = built.manifest;
  return {
    ...built,
    claude,
    names: claude?.components.map(({ name }) => name) ?? [],
    json: (path: string) => JSON.parse(built.file(path).data.toString()),
    /** Every byte that would leave the machine. */
    sent: Buffer.concat(built.bundle.parts.map(rawOf)) + JSON.stringify(built.lockfile),
  };
}

/** The error with which a build stops. */
export function refusal(tree: Record<string, unknown>, options = {}) {
  try {
    carried(tree, options);
  } catch (error) {
    return error;
  }
  throw new Error("The build did not stop.");
}
