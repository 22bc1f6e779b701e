import type { Reason } from "../../core/reasons/index.ts";
import type { Candidate, Collector } from "./collector.ts";
import { realPathOf } from "./disk.ts";

/** Skills that cannot work on Pi, by bare name. Curated: nothing is dropped on a guess. */
const UNSUPPORTED: [Reason, string[]][] = [
  ["no_harness_equivalent", ["docx", "pdf", "pptx", "xlsx"]],
  ["no_harness_equivalent", ["artifact-design", "artifact-diagramming"]],
  ["no_harness_equivalent", ["fewer-permission-prompts", "keybindings-help"]],
  ["no_harness_equivalent", ["statusline-setup", "update-config"]],
];

export function whyUnsupported(skill: string, { runtime }: Collector): Reason | undefined {
  if (runtime === "claude") return undefined;
  const bare = skill.slice(skill.lastIndexOf(":") + 1);
  return UNSUPPORTED.find(([, names]) => names.includes(bare))?.[0];
}

/**
 * Gives each name, and each file, to the first that asks. A winner that then stays behind keeps its
 * name: what it shadows on the laptop must not run in its place.
 */
export function createClaims(collector: Collector) {
  const taken = new Set<string>();
  return (
    candidate: Candidate & { name: string },
    file = candidate.origin,
    folder = "",
  ): boolean => {
    // A file may be loaded again under another plugin's name, or for another subfolder.
    const owner = candidate.key.startsWith("plugins/") ? candidate.name : folder;
    const claims = [`name ${candidate.name}`, `file ${owner} ${realPathOf(file)}`];
    if (claims.some((claim) => taken.has(claim)))
      return collector.drop(candidate, "shadowed") ?? false;
    for (const claim of claims) taken.add(claim);
    return true;
  };
}

export type Claim = ReturnType<typeof createClaims>;
