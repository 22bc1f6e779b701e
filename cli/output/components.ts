import type { Built } from "../build-bundle.ts";
import { fitted } from "./warnings.ts";

/** Which runtime the bundle's leaves run on, and why. */
export function runtimeLine({ configuration, lockfile }: Built, verbose = false): string {
  const neededBy = configuration.neededBy.toSorted();
  const listed = (lead: string) => (verbose ? lead + neededBy.join(", ") : fitted(lead, neededBy));
  if (lockfile.runtime)
    return neededBy.length > 0 ? listed("claude, for ") : "claude, by --runtime claude";
  if (neededBy.length > 0) return listed("pi, by --runtime pi, and so without ");
  return configuration.dropped.some(({ reason }) => reason === "needs_claude_code")
    ? "pi (with --runtime claude, what is needs_claude_code would travel too)"
    : "pi, since nothing needs Claude Code";
}

/** What travels for Claude Code, with a line for each kind. */
export function componentRows({ lockfile }: Built, verbose = false): string[][] {
  const byKind = new Map<string, string[]>();
  for (const { name } of lockfile.components ?? []) {
    const kind = name.slice(0, name.indexOf("/"));
    byKind.set(kind, [...(byKind.get(kind) ?? []), name]);
  }
  const lines = [...byKind.values()].map((names) =>
    verbose ? names.join("\n") : fitted("", names),
  );
  return lines.length > 0 ? [["", lines.join("\n")]] : [];
}
