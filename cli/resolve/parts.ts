import { type Area, whyBehind as whyBehindOn } from "../../core/claude/features/index.ts";
import type { Fields } from "../../core/claude/frontmatter.ts";
import type { Reason } from "../../core/reasons/index.ts";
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

/** What the feature table says for the runtime that bundles are built for. */
export function whyBehind(area: Area, key: string, value?: unknown): Reason | undefined {
  return whyBehindOn("pi", area, key, value);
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
    const reason = whyBehind(area, field, value);
    if (reason === "unknown_key") collector.dropOnce(keyIn(origin, "frontmatter", field), reason);
    else if (reason === "hook" && area === "skill")
      collector.drop({ kind: "file", origin, key: `hooks/${owner.name}`, part: "" }, reason);
    else if (reason) collector.drop(fieldOf(owner, origin, field), reason);
    else return !DENIABLE.includes(field) || collector.admits(fieldOf(owner, origin, field));
    return false;
  };
  return Object.fromEntries(Object.entries(fields).filter(travels));
}

/** Keys reach the lockfile, and a slip of the hand can put a value where a key belongs. */
function printableKey(key: string): string {
  return /^[\p{L}\p{N}_$.-]{1,64}$/u.test(key) && !holdsSecret(key) ? key : "(withheld)";
}
