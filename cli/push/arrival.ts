import { type Bundle, sizeOfBundle } from "../../core/bundle/pack.ts";
import { currentReady, type PromotedBundle } from "../../core/resource/schema.ts";
import { type Upload, uploadBundle } from "../../core/store/upload.ts";
import { withdrawSkip } from "../cluster/apply.ts";
import { goalOf, waitUntilReady } from "../cluster/wait-ready.ts";
import { waitUntilRestorable } from "../cluster/wait-restorable.ts";
import { clusterFlagsOf } from "../output/cases.ts";
import { checksJson, checksRows } from "../output/checks.ts";
import { describePods } from "../output/pods.ts";
import type { Progress } from "../output/progress.ts";
import { describeCandidate } from "./candidate.ts";
import type { PushOptions } from "./options.ts";
import type { Session } from "./session.ts";

// The end of a push and of a copy: both have uploaded a bundle and written its resource.

type ArrivalOptions = Pick<
  PushOptions,
  "kubeconfig" | "context" | "namespace" | "timeout" | "candidate" | "skipChecks"
>;

/** Waits until the resource is Ready, or holds the candidate. What it sends again counts in `upload`. */
export async function awaitArrival(
  { bundle, upload, resource }: { bundle: Bundle; upload: Upload; resource: PromotedBundle },
  session: Session,
  progress: Progress,
  options: ArrivalOptions,
): Promise<PromotedBundle> {
  const repair = async () => {
    const again = await uploadBundle(await session.store, bundle, { mayStream: true });
    upload.bytes += again.bytes;
    upload.parts.push(...again.parts);
  };
  const ready = await waitUntilReady(session.api, resource, {
    poolLabel: (await session.installation).poolLabel,
    progress,
    timeoutMs: options.timeout,
    bundleBytes: sizeOfBundle(bundle),
    repair,
    goal: goalOf(options),
    clusterFlags: clusterFlagsOf(options),
  });
  if (options.skipChecks) await withdrawSkip(session.api, ready.metadata.name);
  if (ready.spec.source) await waitUntilRestorable(session.api, ready);
  return ready;
}

/** `end` is the resource once it is Ready or holds the candidate, or says why it was not awaited. */
export function describeArrival(end: PromotedBundle | string, clusterFlags: string) {
  const resource = typeof end === "string" ? undefined : end;
  const candidate = resource !== undefined && currentReady(resource)?.reason === "Candidate";
  const rows =
    typeof end === "string" ? [["pods", end]] : [...checksRows(end), ["pods", describePods(end)]];
  if (candidate) rows.push(["candidate", describeCandidate(resource, clusterFlags)]);
  const json = {
    ready: resource !== undefined && !candidate,
    candidate: candidate || undefined,
    checks: resource && checksJson(resource),
    pods: resource?.status?.pods,
  };
  return { rows, json };
}
