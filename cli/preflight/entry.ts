import { closest } from "fastest-levenshtein";
import { findEntry } from "../../core/bundle/manifest.ts";
import { PromoteError } from "../../core/error.ts";
import { reasons } from "../../core/reasons/index.ts";
import type { Configuration } from "../resolve/resolve.ts";

/** Gives the full name of the command or skill that `typed` invokes. */
export function resolveEntry({ contents, dropped }: Configuration, typed: string): string {
  const name = typed.trim().normalize().replace(/^\//, "");
  const entry = findEntry(contents, name);
  if (entry) return entry.name;
  const behind = dropped.find((row) => row.name === name && row.kind !== "agent");
  if (behind) {
    throw new PromoteError("unknown_entry", `The entry "${name}" stays behind: ${behind.reason}.`, {
      hint: reasons[behind.reason].remedy,
    });
  }
  const names = [...contents.commands, ...contents.skills].map((known) => known.name);
  const nearest = names.find((known) => known.endsWith(`:${name}`)) ?? closest(name, names);
  throw new PromoteError("unknown_entry", `There is no command or skill named "${name}".`, {
    hint: nearest ? `Did you mean --entry ${nearest}?` : "Add one, or pass --forget entry.",
  });
}
