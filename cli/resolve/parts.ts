import { type Area, findRow, whyBehind } from "../../core/claude/features/index.ts";
import type { Fields } from "../../core/claude/frontmatter.ts";
import { holdsSecret } from "../preflight/secrets.ts";
import type { Candidate, Collector } from "./collector.ts";

/** The fields that a runtime must support, so that a deny pattern may leave one behind. */
const DENIABLE = [
  "effort",
  "maxTurns",
  "skills",
  "memory",
  "disallowed-tools",
  "disallowedTools",
  "permissionMode",
];

/**
 * Says whether the runtime honours a key, as the feature table has it, and lists it if not.
 * `isShared` is false for a setting in one of the user's own files.
 */
export function isHonoured(
  {
    area,
    key,
    value,
    isShared = true,
  }: { area: Area; key: string; value?: unknown; isShared?: boolean },
  candidate: Candidate,
  collector: Collector,
): boolean {
  const reason = whyBehind("pi", area, key, value);
  if (!reason) return true;
  if (whyBehind("claude", area, key, value)) return collector.drop(candidate, reason) ?? false;
  const support = findRow(area, key)?.support;
  const chooses = support?.kind === "claude_only" ? support.chooses : "always";
  return collector.carries(
    candidate,
    reason,
    chooses === "always" || (chooses === "if_shared" && isShared),
  );
}

/** One key of a settings file or a manifest, such as `settings/model` or `env/DEBUG`. */
export function keyIn(origin: string, group: string, key: string): Candidate {
  return { kind: "file", origin, key: `${group}/${printableKey(key)}`, part: group };
}

/** One frontmatter field of a skill, command, agent or rule, such as `review#effort`. */
export function fieldOf(owner: Candidate, origin: string, field: string): Candidate {
  const { key, name = key } = owner;
  return { kind: "file", origin, key: `${key}#${field}`, name: `${name}#${field}`, part: "#" };
}

/** Lists the fields that stay behind, and gives the others. */
export function travellingFields(
  area: "skill" | "agent" | "rule",
  owner: Candidate,
  { origin, fields }: { origin: string; fields: Fields },
  collector: Collector,
): Fields {
  const travels = ([field, value]: [string, unknown]) => {
    const candidate = fieldOf(owner, origin, field);
    const kind = findRow(area, field)?.support.kind;
    if (!kind) collector.dropOnce(keyIn(origin, "frontmatter", field), "unknown_key");
    // These travel, or are listed, one by one.
    else if (field === "hooks" || field === "mcpServers") return false;
    else if (isHonoured({ area, key: field, value }, candidate, collector))
      return !DENIABLE.includes(field) || collector.admits(candidate);
    return false;
  };
  return Object.fromEntries(Object.entries(fields).filter(travels));
}

/** Keys reach the lockfile, and a slip of the hand can put a value where a key belongs. */
export function printableKey(key: string): string {
  return /^[\p{L}\p{N}_$.-]{1,64}$/u.test(key) && !holdsSecret(key) ? key : "(withheld)";
}
