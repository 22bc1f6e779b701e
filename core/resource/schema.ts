import type { Condition, OciSource, PodFailure, Revision, Signer, Spec, Status } from "./fields.ts";

export type { Condition, OciSource, PodFailure, Revision, Signer, Spec, Status };

/** As the API server returns it: validated, with the defaults filled in. */
export interface PromotedBundle {
  metadata: {
    name: string;
    uid: string;
    generation: number;
    resourceVersion: string;
    creationTimestamp: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
    managedFields?: { manager: string; subresource?: string; fieldsV1?: object }[];
  };
  spec: Spec;
  status?: Status;
}

export function conditionOf(status: Status | undefined, type: string): Condition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}

/** The Ready condition, unless it is about an earlier spec. */
export function currentReady({ metadata, status }: PromotedBundle): Condition | undefined {
  const seen = status?.observedGeneration === metadata.generation;
  return seen ? conditionOf(status, "Ready") : undefined;
}

/** What any leaf may reference by its digest. */
export function runnableRevisions(status: Status | undefined): Revision[] {
  return [...(status?.revisions ?? []), ...(status?.candidates ?? [])];
}

/** Those, and the revision that only checks may run. */
export function listedRevisions(status: Status | undefined): Revision[] {
  return [...runnableRevisions(status), ...(status?.pending ? [status.pending] : [])];
}

/** How many revisions status lists beyond the current one and the history limit. */
export function surplusRevisions({ spec, status }: PromotedBundle): number {
  return Math.max(0, (status?.revisions?.length ?? 0) - spec.revisionHistoryLimit - 1);
}
