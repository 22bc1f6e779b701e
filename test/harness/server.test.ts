import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { digestOf } from "../../core/digest.ts";
import { partKey } from "../../core/store/keys.ts";
import { isIdle, retireUnlessPinned } from "../../core/store/pins.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { localSandboxes, pushLocally } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { startReplica, TOKEN } from "../support/replica.ts";

const store = useRedis();
const sandboxes = localSandboxes();
const runtime = fakeRuntime(["programs"]);
const NEVER = new Promise(() => {});
const resources = [];
let replica: Awaited<ReturnType<typeof startReplica>>;

async function post(body: object | string, token = TOKEN) {
  const response = await fetch(`${replica.url}/runs`, {
    method: "POST",
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: typeof body === "string" ? body : JSON.stringify(envelope(body)),
  });
  return { http: response.status, ...(await response.json()) };
}

function envelope(fields: object) {
  return { sessionId: crypto.randomUUID(), kind: "prompt", prompt: "Hello.", ...fields };
}

async function promoted(
  name: string,
  { metadata = {}, ready = undefined, admitted = true, contents = {} } = {},
) {
  const { dir: _, ...revision } = await pushLocally(store, { "memory/MEMORY.md": name }, contents);
  const conditions = [{ type: "Ready", message: "", ...(ready ?? { reason: "Ready" }) }];
  resources.push({
    metadata: { name, generation: 1, ...metadata },
    spec: revision,
    status: { observedGeneration: 1, conditions, revisions: admitted ? [revision] : [] },
  });
  return revision;
}

const pins = () => store.redis.keys("*:pin:v1:holders:*");

beforeAll(async () => {
  replica = await startReplica({ store, runtime, sandboxes, resources });
});
beforeEach(() => {
  runtime.turns.length = 0;
  runtime.hold = undefined;
});
afterAll(() => replica.stop());

test("the API needs the token, and the probes and metrics do not", async () => {
  for (const token of ["", "wrong"])
    expect(await post({}, token)).toMatchObject({ http: 401, reason: "bad_token" });
  expect((await fetch(`${replica.url}/readyz`)).status).toBe(200);
  expect(await (await fetch(`${replica.url}/metrics`)).text()).toContain(
    'refused_total{reason="bad_token"} 2',
  );
});

test.each([
  [{ prompt: "x".repeat(3_000_000) }, 413, "prompt"],
  [{ prompt: "x".repeat(600_000) }, 400, "prompt"],
  [{ prompt: undefined }, 400, "prompt"],
  [{ sessionId: "a b" }, 400, "sessionId"],
  [{ priority: 101 }, 400, "priority"],
  [{ priority: "high" }, 400, "priority"],
  [{ kind: "other" }, 400, "kind"],
  [{ maxTurns: "3" }, 400, "maxTurns"],
  [{ configref: digestOf("") }, 400, "configref"],
  [{ configRef: "" }, 400, "configRef"],
  [{ configRef: null }, 400, "configRef"],
  [{ configRef: "sha256:abc" }, 400, "sha256:abc"],
  [{ repoUrl: "file:///etc" }, 400, "repoUrl"],
  [{ repoUrl: "https://me:secret@example.com/a" }, 400, "repoUrl"],
  [{ repoUrl: "https://example.com/a", ref: "--upload-pack=x" }, 400, "ref"],
  ["{", 400, "not JSON"],
  ["null", 400, "envelope"],
  [{ model: "nothing" }, 422, "nothing"],
  [{ pool: "nowhere" }, 422, "nowhere"],
])("bad envelope %# gives its status and names the field", async (body, http, field) => {
  expect(await post(body)).toMatchObject({ http, message: expect.stringContaining(field) });
});

test("a digest that cannot run is refused by name, with no model call and no pin", async () => {
  const corrupt = await promoted("corrupt");
  await store.redis.set(partKey(store, corrupt.manifestDigest), "junk");
  const retired = await promoted("retired");
  await retireUnlessPinned(store, retired);
  const revoked = await promoted("revoked");
  resources.at(-1).metadata.annotations = { "promote.dev/revoked": revoked.digest };
  const cases = [
    ["config_unknown", { digest: digestOf("unknown") }],
    [
      "config_not_ready",
      await promoted("warming", { ready: { reason: "Warming" }, admitted: false }),
    ],
    ["config_deleted", await promoted("deleted", { metadata: { deletionTimestamp: "now" } })],
    [
      "FormatUnsupported",
      await promoted("newer", { ready: { reason: "FormatUnsupported" }, admitted: false }),
    ],
    ["BlobCorrupt", corrupt],
    ["config_deleted", retired],
    ["config_revoked", revoked],
    ["unknown_entry", await promoted("no-entry")],
  ];
  for (const [reason, { digest }] of cases) {
    const message = expect.stringContaining(digest);
    expect(await post({ configRef: digest, prompt: undefined })).toMatchObject({
      http: 422,
      status: "failed",
      reason,
      message,
    });
  }
  expect([runtime.turns, await pins()]).toEqual([[], []]);
});

test("a bundle that requires what the runtime lacks is refused, and one that it serves runs", async () => {
  const lacking = await promoted("lacking", { contents: { effort: "max" } });
  expect(await post({ configRef: lacking.digest })).toMatchObject({
    http: 422,
    reason: "requirement_unmet",
    message: "The runtime fake lacks what the bundle requires: effort (the setting effortLevel).",
  });
  expect([runtime.turns, await pins()]).toEqual([[], []]);
  const served = await promoted("served", { contents: { programs: ["cat"] } });
  expect(await post({ configRef: served.digest })).toMatchObject({ status: "responded" });
});

test("only checks may run a pending revision, and they do not count as its use", async () => {
  const revision = await promoted("pending", { ready: { reason: "Checking" }, admitted: false });
  const { status } = resources.at(-1);
  const leaf = { configRef: revision.digest };
  status.pending = revision;
  expect(await post(leaf)).toMatchObject({ reason: "config_not_ready" });
  const check = { ...leaf, prompt: undefined, startCheck: true };
  expect(await post(check)).toMatchObject({ status: "responded" });
  expect(await isIdle(store, revision, 3600_000)).toBe(true);

  status.candidates = [revision];
  expect(await post(leaf)).toMatchObject({ status: "responded" });
  expect(await isIdle(store, revision, 3600_000)).toBe(false);
});

test("one sessionId is one leaf", async () => {
  const { digest: configRef } = await promoted("once");
  const same = { sessionId: "once", configRef };
  const [first, ...others] = await Promise.all([post(same), post(same), post(same)]);
  resources.pop();
  others.push(await post({ async: true, ...same }));

  expect(first).toMatchObject({ http: 200, status: "responded", text: "Hello.", configRef });
  expect(others).toEqual([first, first, first]);
  expect(await post({ ...same, prompt: "Other." })).toMatchObject({ http: 409 });
  expect(runtime.turns).toHaveLength(1);
  expect(await pins()).toEqual([]);
});

test("a client's pin keeps a revision until it is released", async () => {
  const revision = await promoted("held");
  const release = await replica.client.pin(revision.digest);
  expect(await retireUnlessPinned(store, revision)).toBe(false);
  await release();
  expect(await retireUnlessPinned(store, revision)).toBe(true);
});

test("queued and running leaves can be cancelled", async () => {
  const { client } = replica;
  runtime.hold = NEVER;
  for (const sessionId of ["c1", "c2", "c3"]) await client.submit(envelope({ sessionId }));
  await expect.poll(() => runtime.turns).toHaveLength(2);

  expect(await client.cancel("c3")).toMatchObject({ status: "aborted", reason: "cancelled" });
  await Promise.all([client.cancel("c1"), client.cancel("c2")]);
  const events = await Array.fromAsync(client.events("c1"));
  expect(events).toMatchObject([
    { id: 1, type: "started" },
    { id: 2, status: "aborted" },
  ]);
  await client.wait("c2");
  expect(await client.list({ status: "aborted" })).toHaveLength(3);
  expect(runtime.turns).toHaveLength(2);
  await expect(client.status("c4")).rejects.toMatchObject({ code: "leaf_not_found" });
});

test("a priority puts a leaf ahead, and the id of a check does not", async () => {
  const { digest: configRef } = await promoted("queued", { contents: { programs: ["cat"] } });
  const submit = (fields: object) => replica.client.submit(envelope(fields));
  runtime.hold = NEVER;
  const busy = [await submit({}), await submit({})];
  await expect.poll(() => runtime.turns).toHaveLength(2);
  const waiting = await submit({});
  const startCheck = { configRef, prompt: undefined, startCheck: true };
  const check = await submit({ ...startCheck, priority: 1 });
  const byUser = await submit({ ...startCheck, sessionId: "check/queued/1" });
  // The leaf that waited would keep this place for ever.
  await replica.client.cancel(busy[0].sessionId);
  await expect
    .poll(async () => (await replica.client.status(check.sessionId)).status)
    .toBe("responded");
  await expect.poll(() => runtime.turns).toHaveLength(3);
  expect((await replica.client.status(byUser.sessionId)).status).toBe("queued");
  for (const { sessionId } of [byUser, busy[1], waiting]) {
    await replica.client.cancel(sessionId);
    await replica.client.wait(sessionId);
  }
});

test("a leaf whose replica stops starts again only if it has run nothing", async () => {
  runtime.hold = NEVER;
  await replica.client.submit(envelope({ sessionId: "idle" }));
  await replica.client.submit(envelope({ sessionId: "busy", prompt: "$ true" }));
  await expect.poll(() => runtime.turns).toHaveLength(2);
  runtime.hold = undefined;
  await replica.stop();
  replica = await startReplica({ store, runtime, sandboxes, resources });

  expect(await replica.client.wait("idle")).toMatchObject({ status: "responded" });
  expect(await replica.client.wait("busy")).toMatchObject({
    reason: "interrupted",
    usage: { turns: 1 },
  });
});
