import { buildReasons } from "./build.ts";
import { clusterReasons } from "./cluster.ts";
import type { Kind, ReasonInfo } from "./define.ts";
import { dropReasons } from "./dropped.ts";
import { evalReasons } from "./evals.ts";
import { leafReasons } from "./leaf.ts";
import { registryReasons } from "./registry.ts";
import { signatureReasons } from "./signatures.ts";
import { statusReasons } from "./status.ts";
import { warningReasons } from "./warnings.ts";
import { workflowReasons } from "./workflow.ts";

/** Every reason code, under the heading that docs/reasons.md gives it. */
export const reasonGroups = {
  "Building a bundle": buildReasons,
  "What stays behind": dropReasons,
  "Preflight warnings": warningReasons,
  "Reaching the cluster": clusterReasons,
  "Reaching a registry": registryReasons,
  "The status of a PromotedBundle": statusReasons,
  Signatures: signatureReasons,
  "Running a leaf": leafReasons,
  Evals: evalReasons,
  "Running a workflow": workflowReasons,
};

type KeysOf<Table> = Table extends unknown ? keyof Table : never;
export type Reason = KeysOf<(typeof reasonGroups)[keyof typeof reasonGroups]>;

export const reasons: Record<Reason, ReasonInfo> = Object.assign(
  {},
  ...Object.values(reasonGroups),
);

/** For codes that come from outside, such as a status written by a newer operator. */
export function isReason(code: string): code is Reason {
  return Object.hasOwn(reasons, code);
}

/** Whether a code is of one of these kinds. A code that this release does not know is of none. */
export function isOfKind(code: string | undefined, ...kinds: Kind[]): boolean {
  return code !== undefined && isReason(code) && kinds.includes(reasons[code].kind);
}
