import { buildReasons } from "./build.ts";
import { clusterReasons } from "./cluster.ts";
import type { ReasonInfo } from "./define.ts";
import { leafReasons } from "./leaf.ts";
import { dropReasons, warningReasons } from "./preflight.ts";
import { statusReasons } from "./status.ts";
import { workflowReasons } from "./workflow.ts";

/** Every reason code, under the heading that docs/reasons.md gives it. */
export const reasonGroups = {
  "Building a bundle": buildReasons,
  "What stays behind": dropReasons,
  "Preflight warnings": warningReasons,
  "Reaching the cluster": clusterReasons,
  "The status of a PromotedBundle": statusReasons,
  "Running a leaf": leafReasons,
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
