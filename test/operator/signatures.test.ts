import * as fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { PromoteError } from "../../core/error.ts";
import { readyDigest } from "../../core/resource/reference.ts";
import { conditionOf, listedRevisions } from "../../core/resource/schema.ts";
import { anyEvent, events } from "./events.ts";
import { BLOBS, Model } from "./model.ts";

const [FIRST, SECOND, NEEDS_JQ, HAS_CASES] = BLOBS.keys();
const SOURCE = { oci: { repository: "localhost/bundles" } };
const indexOf = (digest: string) => BLOBS.findIndex((blob) => blob.digest === digest);

/** A model with a registry, in which a key is only a name. */
function signingModel(seed: number) {
  vi.useFakeTimers({ now: 1e12, toFake: ["setTimeout", "clearTimeout", "Date"] });
  const model = new Model(seed);
  const registry = { state: "up", requests: 0, signed: new Set<string>() };
  const save = model.save.bind(model);
  const world = {
    model,
    registry,
    /** Whether resources that are written from now on name the registry. */
    hasSource: true,
    sign: (blob: number, key: string) => registry.signed.add(`${BLOBS[blob].digest} ${key}`),
    setRegistry: (state: string) => Object.assign(registry, { state }),
    /** As `helm upgrade` does it. */
    trust(keys: string[] | undefined) {
      model.signatures = keys && {
        keyring: { keys: keys.map((key) => ({ signer: { key } })), faults: [] },
        async findSigner(_source, { digest }) {
          registry.requests += 1;
          const { state } = registry;
          await new Promise((done) => setTimeout(done, state === "slow" ? 60_000 : 200));
          if (state !== "up") throw new PromoteError("RegistryUnreachable", "down");
          const key = keys.find((each) => registry.signed.has(`${digest} ${each}`));
          if (!key) throw new PromoteError("Unsigned", "unsigned");
          return { key };
        },
      };
      model.restartOperator();
    },
  };
  model.save = (resource) => {
    const isNewSpec = resource.spec !== model.resources.get(resource.metadata.name)?.spec;
    const spec = { ...resource.spec, source: world.hasSource ? SOURCE : undefined };
    return save(isNewSpec ? { ...resource, spec } : resource);
  };
  events.createPod(model, "p1", "main", true);
  return world;
}

afterEach(() => void vi.useRealTimers());

describe("where signatures are demanded", () => {
  let world: ReturnType<typeof signingModel>;
  const resource = () => world.model.resources.get("a");
  const reason = () => conditionOf(resource().status, "Ready").reason;
  const listed = () =>
    listedRevisions(resource().status).map(({ digest, signer }) => [indexOf(digest), signer?.key]);
  const wait = (seconds: number) => vi.advanceTimersByTimeAsync(seconds * 1000);
  async function after(event: string, ...args: unknown[]) {
    events[event](world.model, ...args);
    world.model.notify();
    await wait(10);
  }
  const push = (blob: number, candidate = false) => after("push", "a", blob, "main", candidate);
  async function trust(keys: string[] | undefined) {
    world.trust(keys);
    await wait(10);
  }

  beforeEach(async () => {
    world = signingModel(1);
    world.sign(FIRST, "old");
    await trust(["old"]);
    await push(FIRST);
  });
  afterEach(() => {
    world.model.stop();
    expect(world.model.violations).toEqual([]);
  });

  test.each([
    ["Unsigned", () => push(HAS_CASES)],
    ["Unsigned", () => push(HAS_CASES, true)],
    ["Unsigned", () => after("skipChecks", "a", HAS_CASES, "main")],
    ["NoSource", () => Object.assign(world, { hasSource: false }) && push(SECOND)],
    ["RegistryUnreachable", () => world.setRegistry("down") && push(SECOND)],
    ["CheckingSignature", () => world.setRegistry("slow") && push(SECOND)],
  ])("%s: no pod gets it and no check runs, and the one before serves", async (expected, act) => {
    await act();
    expect([reason(), listed()]).toEqual([expected, [[FIRST, "old"]]]);
    expect([...world.model.pods.get("p1").copies.keys()].map(indexOf)).toEqual([FIRST]);
    expect(world.model.harness.leaves.size).toBe(0);
    expect(indexOf(readyDigest(resource()))).toBe(FIRST);
  });

  test.each([
    [10, 5],
    [86_400, 65],
  ])("a signature that comes %i s after the push counts within %i s", async (delay, within) => {
    await push(SECOND);
    const { writes } = world.model;
    await wait(delay);
    expect(world.model.writes).toBe(writes);
    expect(world.registry.requests).toBeLessThan(60 + delay / 60);
    world.sign(SECOND, "old");
    await wait(within);
    expect([reason(), listed()[0]]).toEqual(["Warm", [SECOND, "old"]]);
  });

  test("a push after the signature gets a new answer at once", async () => {
    await push(SECOND);
    await wait(3600);
    world.sign(SECOND, "old");
    await after("annotate", "a", "pushedAt", SECOND);
    expect(reason()).toBe("Warm");
  });

  test("a restart and a rollback need no registry", async () => {
    world.sign(SECOND, "old");
    await push(SECOND);
    world.setRegistry("down");
    const { requests } = world.registry;
    await after("killOperator");
    await after("annotate", "a", "rollbackTo", FIRST);
    expect([reason(), world.registry.requests]).toEqual(["RolledBack", requests]);
    expect(listed().map(([blob]) => blob)).toEqual([FIRST, SECOND]);
  });

  test("a slow registry does not hold up a rollback", async () => {
    world.setRegistry("slow");
    await push(SECOND);
    await after("annotate", "a", "rollbackTo", FIRST);
    expect(reason()).toBe("RolledBack");
  });

  test("a new key takes over without a gap, and is recorded", async () => {
    world.sign(FIRST, "new");
    const statuses = vi.spyOn(world.model, "save");
    await trust(["new"]);
    const states = statuses.mock.calls.map(([{ status }]) => conditionOf(status, "Ready").status);
    expect([new Set(states), listed()]).toEqual([new Set(["True"]), [[FIRST, "new"]]]);
    expect(world.model.history.get(resource().metadata.uid)[0].signer).toEqual({ key: "new" });
  });

  test.each([
    ["Unsigned", ["new"], "up"],
    ["RegistryUnreachable", ["new"], "down"],
    ["PublicKeyInvalid", [], "up"],
  ])("%s: a revision stops when its key goes, and returns with it", async (why, keys, state) => {
    world.setRegistry(state);
    await trust(keys);
    expect([reason(), listed()]).toEqual([why, []]);
    expect(resource().status.withheld).toMatchObject([{ reason: why }]);
    await trust(["old"]);
    expect([reason(), resource().status.withheld]).toEqual(["Warm", undefined]);
  });

  test.each([
    ["running", () => {}],
    ["suspended", () => after("suspend", "a", true)],
    ["without Redis", () => after("fault", "store", true)],
  ])("keys that are turned on stop what was let in before, %s", async (_, before) => {
    await trust(undefined);
    await push(SECOND);
    await push(NEEDS_JQ, true);
    await before();
    expect(listed().map(([blob]) => blob)).toEqual([SECOND, FIRST, NEEDS_JQ, NEEDS_JQ]);
    await trust(["old"]);
    expect(listed()).toEqual([[FIRST, "old"]]);
    expect(() => readyDigest(resource())).toThrow("not Ready");
  });
});

test("in any order of events, only what a trusted key has signed is listed", async () => {
  const key = fc.constantFrom("old", "new");
  const ownEvent = fc.oneof(
    { weight: 3, arbitrary: fc.tuple(fc.constant("sign"), fc.nat(BLOBS.length - 1), key) },
    fc.tuple(fc.constant("trust"), fc.option(fc.subarray(["old", "new"]), { nil: undefined })),
    fc.tuple(fc.constant("setRegistry"), fc.constantFrom("up", "up", "down", "slow")),
  );
  const step = fc.tuple(fc.oneof(anyEvent, ownEvent), fc.constantFrom(0, 100, 1500, 5000));
  const anyRun = fc.array(step, { minLength: 10, maxLength: 40, size: "max" });
  const seen = { signed: 0, withheld: 0 };
  const property = fc.property(fc.nat(), anyRun, async (seed, run) => {
    const world = signingModel(seed);
    const { model, registry } = world;
    const isSigned = ({ digest, signer }) =>
      registry.signed.has(`${digest} ${signer?.key}`) &&
      model.signatures.keyring.keys.some((trusted) => trusted.signer.key === signer.key);
    const save = model.save;
    // Each status is judged by the keys of the operator that writes it.
    model.save = (resource) => {
      const { status, metadata } = resource;
      const isWritten = status !== model.resources.get(metadata.name)?.status;
      const listed = model.signatures && isWritten ? listedRevisions(status) : [];
      if (!listed.every(isSigned)) model.violations.push("listed what no trusted key has signed");
      seen.signed += listed.length;
      if (status?.withheld) seen.withheld += 1;
      return save(resource);
    };
    try {
      world.trust(["old"]);
      for (const [[name, ...args], pause] of run) {
        if (name in world) world[name](...args);
        else events[name](model, ...args);
        model.notify();
        await vi.advanceTimersByTimeAsync(pause);
      }
      await vi.advanceTimersByTimeAsync(70_000);
      expect(model.violations).toEqual([]);
    } finally {
      model.stop();
      vi.clearAllTimers();
    }
  });
  await fc.assert(property, { numRuns: Number(process.env.RUNS ?? 200) });
  expect(Math.min(seen.signed, seen.withheld), JSON.stringify(seen)).toBeGreaterThan(20);
});
