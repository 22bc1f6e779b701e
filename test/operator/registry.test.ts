import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { pushArtifact } from "../../core/oci/artifact.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { readyDigest } from "../../core/resource/reference.ts";
import { conditionOf } from "../../core/resource/schema.ts";
import { indexKey } from "../../core/store/keys.ts";
import { uploadBundle } from "../../core/store/upload.ts";
import { ConfigResolver } from "../../harness-lib/leaf/bundle-config.ts";
import { bundleOf } from "../support/bundles.ts";
import { useRedis } from "../support/redis.ts";
import { dockerConfigFor, LOGIN, type Registry, startRegistry } from "../support/registry.ts";
import { answer, startFront } from "../support/registry-front.ts";
import { startOperator } from "./over-real-stores.ts";

const store = useRedis();
let registry: Registry;
let front: Awaited<ReturnType<typeof startFront>>;
let other: typeof front;
let operator: Awaited<ReturnType<typeof startOperator>>;
let secrets: Record<string, string>;
let source: { oci: { repository: string; pullSecret?: string } };

beforeAll(async () => {
  registry = await startRegistry({ password: true });
});
beforeEach(async () => {
  [front, other] = await Promise.all([startFront(registry), startFront(registry)]);
  await store.redis.flushall();
  source = { oci: { repository: `${front.host}/team/a` } };
  secrets = {
    pull: dockerConfigFor([front.host, other.host]),
    "model-key": dockerConfigFor([front.host]),
  };
  operator = await startOperator(store, secrets, {
    allowedRegistries: [`${front.host}/team`, `${other.host}/second`],
    insecureRegistries: [front.host, other.host],
    otherHosts: [],
    pullSecrets: ["pull"],
  });
});
afterEach(() => operator.stop());

const newBundle = () => bundleOf({ "skills/a/SKILL.md": randomUUID(), "skills/b/SKILL.md": "b" });
const condition = (type: string, name = "a") => conditionOf(operator.get(name).status, type);
const listed = () => operator.get("a").status.revisions.map(({ digest }) => digest);
const inRedis = async ({ digest }) => (await store.redis.exists(indexKey(store, digest))) === 1;
const poll = (read: () => unknown) => expect.poll(read, { timeout: 20_000 });

async function published(path = "team/a") {
  const bundle = newBundle();
  await pushArtifact(registry.open(path), bundle);
  return bundle;
}

async function admitted(bundle, spec: object = { source }, name = "a") {
  operator.apply(name, bundle, spec);
  await poll(() => [operator.get(name).status?.digest, condition("Ready", name)?.status]).toEqual([
    bundle.digest,
    "True",
  ]);
  return bundle;
}

/** Holds every request to the registry until the function that it gives is called. */
function holdRegistry() {
  const { promise, resolve } = Promise.withResolvers<void>();
  front.script = () => promise;
  return resolve;
}

async function wipe() {
  await store.redis.flushall();
  operator.controller.storeReconnected();
}

test("after a wipe every revision comes back from its own source, and stays listed meanwhile", async () => {
  const first = await admitted(await published());
  const second = await admitted(await published("second/a"), {
    source: { oci: { repository: `${other.host}/second/a` } },
  });
  const third = await admitted(await published());
  const release = holdRegistry();
  await wipe();
  await poll(() => condition("Ready").reason).toBe("Fetching");
  expect(listed()).toEqual([third.digest, second.digest, first.digest]);
  expect(readyDigest(operator.get("a"))).toBe(third.digest);
  await poll(() => inRedis(second)).toBe(true);

  release();
  await poll(() => Promise.all([first, third].map(inRedis))).toEqual([true, true]);
  await poll(() => [condition("Ready").status, condition("Restorable").status]).toEqual([
    "True",
    "True",
  ]);
});

test("a leaf that finds its bundle lost has the operator refill Redis, and waits for that", async () => {
  const bundle = await admitted(await published());
  const [revision] = operator.get("a").status.revisions;
  await store.redis.flushall();
  const configs = new ConfigResolver(store, { resources: operator.resources });
  expect((await configs.resolve(revision)).manifest).toEqual(bundle.manifest);
});

test("that leaf fails, and says why, if the registry cannot help", async () => {
  await admitted(await published());
  const [revision] = operator.get("a").status.revisions;
  front.script = (_, response) => answer(response, 403);
  await store.redis.flushall();
  const configs = new ConfigResolver(store, { resources: operator.resources });
  await expect(configs.resolve(revision)).rejects.toThrow("answered 403");
});

test("a registry that hangs holds up no other resource, nor a push to the same one", async () => {
  holdRegistry();
  operator.apply("a", await published(), { source });
  await poll(() => condition("Ready")?.reason).toBe("Fetching");
  const elsewhere = { source: { oci: { repository: `${other.host}/second/a` } } };
  await admitted(await published("second/a"), elsewhere, "b");
  const pushed = newBundle();
  await uploadBundle(store, pushed);
  await admitted(pushed);
});

test("a resource that comes before its artifact is admitted once that is pushed", async () => {
  const bundle = newBundle();
  operator.apply("a", bundle, { source });
  await poll(() => condition("Ready")?.reason).toBe("ArtifactMissing");
  await pushArtifact(registry.open("team/a"), bundle);
  await poll(() => condition("Ready").status).toBe("True");
});

describe("the revision before goes on serving, and no credential is shown", () => {
  const spoil = (change: (data: Buffer) => Buffer) => (bundle) => {
    const file = registry.blobFile(bundle.parts[1].hash);
    writeFileSync(file, change(readFileSync(file)));
  };
  const scripted = (script) => () => Object.assign(front, { script });
  const redirect = (status: number, headers: () => object) =>
    scripted((_, response) => answer(response, status, headers()));

  test.each<[string, string, (bundle) => unknown]>([
    ["RegistryUnreachable", "is down", scripted((_, response) => response.destroy())],
    ["RegistryThrottled", "limits", redirect(429, () => ({ "retry-after": "600" }))],
    [
      "RegistryDenied",
      "refuses the login",
      () =>
        Object.assign(secrets, {
          pull: dockerConfigFor([front.host], { ...LOGIN, password: "old" }),
        }),
    ],
    ["PullSecretUnusable", "needs a Secret that is gone", () => delete secrets.pull],
    [
      "PullSecretUnusable",
      "needs a Secret that is broken",
      () => Object.assign(secrets, { pull: `{${LOGIN.password}` }),
    ],
    [
      "RegistryRedirected",
      "redirects",
      redirect(307, () => ({ location: `http://${other.host}/v2/` })),
    ],
    [
      "RegistryRedirected",
      "names another host as its token server",
      redirect(401, () => ({ "www-authenticate": `Bearer realm="http://${other.host}/token"` })),
    ],
    ["ArtifactCorrupt", "serves a wrong blob", spoil((data) => data.fill(1, 600, 601))],
    ["ArtifactTooLarge", "serves an oversized blob", spoil((data) => Buffer.concat([data, data]))],
    [
      "ArtifactInvalid",
      "has another bundle's parts under the tag",
      ({ digest }) => pushArtifact(registry.open("team/a"), { ...newBundle(), digest }),
    ],
    [
      "RegistryNotAllowed",
      "is not allowed",
      () => Object.assign(source.oci, { repository: `${other.host}/team/a` }),
    ],
    [
      "RegistryNotAllowed",
      "has no host",
      () => Object.assign(source.oci, { repository: "team/a" }),
    ],
    [
      "PullSecretUnusable",
      "is to get another Secret",
      () => Object.assign(source.oci, { pullSecret: "model-key" }),
    ],
  ])("%s: the registry %s", async (reason, _, breakIt) => {
    const before = await admitted(await published());
    const bundle = await published();
    await breakIt(bundle);
    operator.apply("a", bundle, { source });
    await poll(() => condition("Ready").reason).toBe(reason);
    expect(condition("Restorable")).toMatchObject({ status: "False", reason });
    expect([listed(), readyDigest(operator.get("a"))]).toEqual([[before.digest], before.digest]);
    expect([other.seen, await inRedis(bundle)]).toEqual([[], false]);
    expect(operator.secretsRead).not.toContain("model-key");
    expect(JSON.stringify(operator.get("a").status)).not.toContain(LOGIN.password);
  });
});

test("a source that would not work shows while Redis still has the bundle", async () => {
  const bundle = newBundle();
  await uploadBundle(store, bundle);
  await admitted(bundle);
  await poll(() => condition("Restorable")).toMatchObject({
    status: "False",
    reason: "ArtifactMissing",
  });
  expect(condition("Ready").status).toBe("True");
});

test("a revision that is pushed to a registry later is restored from there, also as a rollback", async () => {
  const first = await published();
  await uploadBundle(store, first);
  await admitted(first, {});
  operator.apply("a", first, { source });
  await poll(() => operator.get("a").status.revisions[0].repository).toBe(source.oci.repository);
  const second = newBundle();
  await uploadBundle(store, second);
  await admitted(second, {});

  await wipe();
  await poll(() => condition("Ready").reason).toBe("BlobMissing");
  operator.annotate("a", { [ANNOTATIONS.rollbackTo]: first.digest });
  await poll(() => condition("Ready").reason).toBe("RolledBack");
});

test("a revoked revision is not fetched again", async () => {
  const first = await admitted(await published());
  const second = await admitted(await published());
  const third = await admitted(await published());
  operator.annotate("a", { [ANNOTATIONS.revoked]: second.digest });
  await poll(listed).toEqual([third.digest, first.digest]);
  await wipe();
  // The newer ones come first.
  await poll(() => inRedis(first)).toBe(true);
  expect(await inRedis(second)).toBe(false);
});
