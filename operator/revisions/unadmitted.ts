import type { Revision, Status } from "../../core/resource/schema.ts";
import type { BlobStore } from "../world.ts";
import type { Decision } from "./decide.ts";
import type { Retirements } from "./retirements.ts";
import { samePlacement } from "./target.ts";

/** How often a candidate that was replaced is asked whether its leaves have ended. */
const PINNED_RETRY_MS = 10_000;
const STORE_RETRY_MS = 1000;

/** The revisions that the harness may run in some way, although they are not in the history. */
export interface Unadmitted extends Pick<Status, "pending" | "candidates"> {
  /** When this is due to be worked out again. */
  dueAt: number;
}

export interface UnadmittedFacts {
  /** What status lists now. It is their only record. */
  status: Status | undefined;
  /** The wanted revision, as it would be listed. Absent unless it is verified. */
  wanted: Revision | undefined;
  decision: Pick<Decision, "isPending" | "isOffered">;
  /** False for a revision that is admitted, revoked or lost. */
  mayStay(revision: Revision): boolean;
}

export async function listUnadmitted(
  store: BlobStore,
  retirements: Retirements,
  { status, wanted, decision, mayStay }: UnadmittedFacts,
): Promise<Unadmitted> {
  const listed = status?.pending;
  const isListed = listed && (!wanted || samePlacement(listed, wanted));
  const ifPending = isListed ? listed : wanted;
  const pending = decision.isPending ? ifPending : undefined;
  const offered = pending && decision.isOffered ? [pending] : [];
  const candidates = status?.candidates?.filter(mayStay) ?? [];
  const replaced = candidates.filter((candidate) => !samePlacement(offered[0], candidate));
  if (!pending && replaced.length === 0) return { dueAt: Number.POSITIVE_INFINITY };
  try {
    const kept = await keepPinned(store, replaced);
    await retirements.reinstate(pending ? [pending, ...kept] : kept);
    const dueAt = kept.length > 0 ? Date.now() + PINNED_RETRY_MS : Number.POSITIVE_INFINITY;
    return { pending, candidates: unlessEmpty([...offered, ...kept]), dueAt };
  } catch {
    // While Redis is away nothing is added, since no leaf could pin it if it has retired before.
    const dueAt = Date.now() + STORE_RETRY_MS;
    return { pending: isListed ? pending : undefined, candidates: unlessEmpty(candidates), dueAt };
  }
}

/** A candidate that was replaced or accepted stays for as long as a leaf or a workflow pins it. */
async function keepPinned(store: BlobStore, candidates: Revision[]): Promise<Revision[]> {
  const isIdle = await Promise.all(candidates.map((candidate) => store.isIdle(candidate, 0)));
  return candidates.filter((_, index) => !isIdle[index]);
}

function unlessEmpty(revisions: Revision[]): Revision[] | undefined {
  return revisions.length > 0 ? revisions : undefined;
}
