import { beforeEach, expect, test } from "vitest";
import { holdupOf } from "../../core/sandbox/elastic-pool.ts";
import { DELETION_COST, LEAVING_COST, readPodUses } from "../../core/store/pod-places.ts";
import { probeRequest, requestPod } from "../../core/store/pod-requests.ts";
import { Leases } from "../../harness-lib/pool/leases.ts";
import { keepRequesting } from "../../harness-lib/pool/pod-request.ts";
import { podsFor, readLoads } from "../../operator/pools/load.ts";
import { shrink } from "../../operator/pools/resize.ts";
import { useRedis } from "../support/redis.ts";

const store = useRedis();
beforeEach(() => store.redis.flushall());

const podOf = (uid: string, { ready = "True", set = "one" } = {}) => ({
  metadata: { name: uid, uid, labels: { "pod-template-hash": set } },
  status: { conditions: [{ type: "Ready", status: ready }] },
});
const [A, B, C] = ["a", "b", "c"].map((uid) => podOf(uid));

/** Gives the pod, if a leaf gets one of these. */
async function lease(...uids: string[]) {
  const leases = new Leases(store);
  const pods = uids.map((uid) => ({ uid, cap: 1 }));
  const grant = await leases.acquire({ pool: "p", tenant: "t", holder: "h", ttlMs: 60_000, pods });
  if (grant) await leases.open(grant.uid, "h");
  return grant?.uid;
}

/** `meanwhile` runs after the operator has read who is in the pods. */
async function shrunk(pods, target, { max = 9, meanwhile = async () => {}, fails = false } = {}) {
  const done = { marked: [], scale: pods.length };
  const api = {
    path: (_version, _kind, name) => name,
    async request(name, { body }) {
      if (body.metadata.annotations?.[DELETION_COST] === LEAVING_COST) done.marked.push(name);
      else if (fails) throw new Error("Conflict");
      else done.scale = body.spec.replicas;
    },
  };
  const pool = { pods, bounds: { max }, deployment: { spec: { replicas: pods.length } } };
  const uses = await readPodUses(store);
  await meanwhile();
  await shrink({ api, store }, pool, target, uses);
  return done;
}

test("the pods that go are idle, and no leaf gets them any more", async () => {
  await lease("a");
  expect(await shrunk([A, B, C], 1)).toEqual({ marked: ["b", "c"], scale: 1 });
  expect(await lease("b", "c")).toBeUndefined();
});

test("a pod that is leased at the last moment stays", async () => {
  const done = await shrunk([A, B], 0, { meanwhile: () => lease("a") });
  expect(done).toEqual({ marked: ["b"], scale: 1 });
});

test("a pod that is not ready goes first", async () => {
  const pods = [A, podOf("b", { ready: "False" })];
  expect(await shrunk(pods, 1)).toEqual({ marked: ["b"], scale: 1 });
});

test.each([
  ["in a rollout", podOf("c", { set: "two" })],
  ["while a busy pod is not ready", podOf("c", { ready: "False" })],
])("nothing goes %s, when Kubernetes would not heed the costs", async (_name, busy) => {
  await lease("c");
  expect(await shrunk([A, B, busy], 1)).toEqual({ marked: [], scale: 3 });
});

test("a lowered maximum holds, although every pod is busy", async () => {
  for (const uid of ["a", "b", "c"]) await lease(uid);
  expect(await shrunk([A, B, C], 2, { max: 2 })).toEqual({ marked: [], scale: 2 });
});

test("pods serve again if the scale could not be set", async () => {
  await expect(shrunk([A], 0, { fails: true })).rejects.toThrow("Conflict");
  expect(await lease("a")).toBe("a");
});

test("a pod that is on its way out stays closed when the shrink is repeated from a stale view", async () => {
  await shrunk([A], 0);
  await expect(shrunk([A], 0, { fails: true })).rejects.toThrow("Conflict");
  expect(await lease("a")).toBeUndefined();
});

test("a shared pod that takes no more leaves still counts its own, so another is started", async () => {
  const leases = new Leases(store);
  const claim = { pool: "p", tenant: "t", ttlMs: 60_000, pods: [{ uid: "a", cap: 4 }] };
  const needed = async () => {
    const uses = [...(await readPodUses(store)).values()];
    return podsFor({ leaves: 3, digests: ["t"], isProbed: false }, uses, 4);
  };
  await leases.acquire({ ...claim, holder: "stays" });
  expect(await needed()).toBe(1);
  await leases.open("a", "stays");
  await leases.acquire({ ...claim, holder: "dies" });
  expect(await needed()).toBe(1);
  await leases.release("a", "dies", false);
  expect(await needed()).toBe(2);
});

test("a LeafRunner's leaves and a push's probe count for their own pool", async () => {
  const load = async (pool: string) => (await readLoads(store)).of(pool);
  {
    using _leaf = keepRequesting(store, { id: "1", pool: "p", digest: "d" });
    await requestPod(store, probeRequest("q"));
    expect(await load("p")).toEqual({ leaves: 1, digests: ["d"], isProbed: false });
    expect(await load("q")).toEqual({ leaves: 0, digests: [], isProbed: true });
  }
  expect((await load("p")).leaves).toBe(0);
});

test.each([
  ["ContainerCreating", undefined],
  ["PodInitializing", undefined],
  ["Unschedulable", false],
  ["ErrImagePull", true],
  ["ImagePullBackOff", true],
  ["CreateContainerConfigError", true],
])("whether a pod in %s has failed is %s", (reason, isFailure) => {
  const pod = { status: { conditions: [{ status: "False", reason }] } };
  expect(holdupOf({ spec: { replicas: 1 } }, [pod])?.isFailure).toBe(isFailure);
});
