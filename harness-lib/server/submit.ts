import { digestOf } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { type LeafEnvelope, splitAttachments } from "../../core/leaf/envelope.ts";
import { hasEnded, type LeafResult, NO_USAGE } from "../../core/leaf/result.ts";
import { unpin } from "../../core/store/pins.ts";
import { admitLeaf, planAdmitted } from "../leaf/execute.ts";
import { requirePool } from "../pool/pods.ts";
import { prepareFollowUp, refuseOtherRuntime, withOtherBundleAsRemedy } from "./follow-up.ts";
import type { LeafRecord } from "./leaf-record.ts";
import type { Services } from "./services.ts";

/**
 * Admits and queues a leaf, or gives the state of the same one, which keeps its first submitter.
 * A refusal leaves nothing behind.
 */
export async function submit(
  services: Services,
  request: LeafEnvelope,
  submittedBy?: string,
): Promise<LeafResult> {
  const { records } = services;
  // Parsing has put the fields in one order. How the caller waits is no part of the leaf.
  const { async: _, ...envelope } = request;
  const { sessionId } = envelope;
  // Nor is the limit of its run, which may be raised for the leaves that are still to come.
  const fingerprint = digestOf(JSON.stringify({ ...envelope, maxRunCostUsd: undefined }));
  const taken = async () => (await records.read(sessionId, "fingerprint")).fingerprint;

  const holder =
    (await taken()) ??
    ((await create(services, envelope, fingerprint, submittedBy)) ? fingerprint : await taken());
  if (holder !== fingerprint) {
    throw new PromoteError(
      "session_conflict",
      `sessionId: "${sessionId}" belongs to a different envelope.`,
    );
  }
  return records.result(sessionId);
}

export async function unpinLeaf(
  { store }: Services,
  { revision, fingerprint }: Partial<Pick<LeafRecord, "revision" | "fingerprint">>,
): Promise<void> {
  if (revision && fingerprint) await unpin(store, revision, fingerprint);
}

async function create(
  services: Services,
  request: LeafEnvelope,
  fingerprint: string,
  submittedBy: string | undefined,
): Promise<boolean> {
  const { pods, records, settings } = services;
  const { sessionId, continues } = request;
  const followUp = continues ? await prepareFollowUp(services, request, continues) : undefined;
  const envelope = followUp?.envelope ?? request;
  const { configRef } = envelope;
  const leaf = await admitLeaf(services, envelope, fingerprint).catch((error) => {
    throw followUp && !request.configRef ? withOtherBundleAsRemedy(error) : error;
  });
  const { revision, pool } = leaf;
  let created = false;
  try {
    const { entry, runtime } = await planAdmitted(services, leaf);
    if (followUp) refuseOtherRuntime(followUp.summary, runtime.name);
    requirePool(pods, leaf);
    const queued = {
      status: "queued",
      usage: NO_USAGE,
      queuedAt: new Date().toISOString(),
    } as const;
    const bundles = configRef ? services.admission.namesOf(configRef) : undefined;
    const summary = {
      sessionId,
      configRef,
      bundles,
      entry: entry?.definition.name,
      submittedBy,
      labels: envelope.labels,
      runtime: runtime.name,
      repoUrl: envelope.repoUrl,
      pool,
      run: envelope.run,
      priority: envelope.priority,
      continues,
      ...queued,
    };
    const output = { text: "", findings: [] };
    const { kept, attachments } = splitAttachments(envelope);
    const record = { envelope: kept, attachments, fingerprint, revision, summary, output };
    created = await records.create({ ...record, earlier: followUp?.earlier }, settings.maxWaiting);
    return created;
  } finally {
    if (!created) await unpinUnlessOpen(services, sessionId, { revision, fingerprint });
  }
}

/** The pin is the open leaf's, which a concurrent request with the same envelope may have made. */
async function unpinUnlessOpen(
  services: Services,
  sessionId: string,
  pin: Pick<LeafRecord, "revision" | "fingerprint">,
): Promise<void> {
  const { fingerprint, summary } = await services.records.read(sessionId, "fingerprint", "summary");
  const isNeeded = fingerprint === pin.fingerprint && summary && !hasEnded(summary);
  if (!isNeeded) await unpinLeaf(services, pin);
}
