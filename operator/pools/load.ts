import { NO_BUNDLE, readDemand } from "../../core/store/demand.ts";
import type { Store } from "../../core/store/keys.ts";
import { type PodUse, readPodUses } from "../../core/store/pod-places.ts";
import { listRequests, probeRequest } from "../../core/store/pod-requests.ts";

/** What Redis knows of the work for one pool. */
export interface Load {
  /** Those that run or wait, in the harness or in a LeafRunner. */
  leaves: number;
  /** The bundles that leaves wait for, the most urgent first. */
  digests: string[];
  /** Whether a push waits for a pod to probe. */
  isProbed: boolean;
}

export interface Loads {
  of(pool: string): Load;
  /** By the pod's UID. */
  uses: Map<string, PodUse>;
}

export async function readLoads(store: Store): Promise<Loads> {
  const [demand, requests, uses] = await Promise.all([
    readDemand(store),
    listRequests(store),
    readPodUses(store),
  ]);
  const of = (pool: string): Load => {
    const { running = 0, waiting = 0, digests = [] } = demand.get(pool) ?? {};
    const ofPool = requests.filter((request) => request.pool === pool);
    const embedded = ofPool.filter(({ id }) => id !== probeRequest(pool).id);
    return {
      leaves: running + waiting + embedded.length,
      digests: [...new Set([...digests, ...embedded.flatMap(({ digest }) => digest ?? [])])],
      isProbed: embedded.length < ofPool.length,
    };
  };
  return { of, uses };
}

/** How many pods would let every leaf run now. `uses` are those of the pool's pods. */
export function podsFor(load: Load, uses: PodUse[], leavesPerPod: number): number {
  const busy = uses.filter(({ leaves }) => leaves > 0);
  const ifPacked = Math.max(Math.ceil(load.leaves / leavesPerPod), Number(load.isProbed));
  const placed = busy.reduce((sum, { leaves }) => sum + leaves, 0);
  // A pod serves one bundle at a time, so its free places are of no use to the leaves of another.
  const hasRoomFor = (digest: string) =>
    busy.some(({ tenant, leaves, isOpen }) => isOpen && tenant === digest && leaves < leavesPerPod);
  const shutOut = load.digests.filter((digest) => !hasRoomFor(digest)).length;
  // Leaves without a bundle are in no list, so all that is known of them is that they wait.
  const unlisted = Number(load.digests.length === 0 && !hasRoomFor(NO_BUNDLE));
  const unplaced = Math.max(0, load.leaves - placed);
  return Math.max(ifPacked, busy.length + Math.min(shutOut + unlisted, unplaced));
}
