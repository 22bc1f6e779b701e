import { join } from "node:path";
import type { Candidate, Collector } from "./collector.ts";
import { entriesOf, isWithin, realPathOf } from "./disk.ts";
import { fieldOf } from "./parts.ts";

/** Why memory stays behind in this build, if it does. */
export type MemoryOff = "user_denied" | "not_loaded" | undefined;

/** Adds the notes of an agent whose frontmatter has `memory`, and gives their folder in the bundle. */
export function collectAgentMemory(
  agent: Candidate & { name: string },
  scope: unknown,
  off: MemoryOff,
  collector: Collector,
): string | undefined {
  if (scope === undefined || scope === null) return undefined;
  const { configDir, workDir, repository } = collector.locations;
  const parents = new Map<unknown, string>([
    ["user", join(configDir, "agent-memory")],
    ["project", join(workDir, ".claude", "agent-memory")],
    ["local", join(workDir, ".claude", "agent-memory-local")],
  ]);
  const parent = parents.get(scope);
  const field = fieldOf(agent, agent.origin, "memory");
  if (!parent) return collector.drop(field, "bad_value");
  if (collector.repositoryOnly && scope !== "project")
    return collector.drop(field, "outside_repository");

  const name = agent.name.replace(/[^\w-]/g, "-");
  const origin = join(parent, name);
  if (entriesOf(origin).length === 0) return undefined;
  const key = `agent-memory/${name}`;
  // A pattern that denies `memory` means all of it.
  const folder = { kind: "memory", origin, key, alias: "memory" } as const;
  if (off) return collector.drop(folder, off);
  const path = `context/${key}`;
  // A repository may be a stranger's, so its links must stay inside it.
  const roots = scope === "user" ? [realPathOf(origin)] : [repository];
  collector.addTree(folder, path, roots);
  const hasNotes = [...collector.files.values()].some(
    (file) => file.path.startsWith(`${path}/`) && isWithin(origin, file.origin),
  );
  return hasNotes ? path : undefined;
}
