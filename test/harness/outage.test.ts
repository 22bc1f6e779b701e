import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { HarnessClient } from "../../core/leaf/client.ts";
import { NO_USAGE } from "../../core/leaf/result.ts";
import { createLogger } from "../../core/logger.ts";
import { connectService } from "../../core/store/redis.ts";
import { limitResults } from "../../core/store/results-budget.ts";
import { Admission, removeWorkspace } from "../../harness-lib/index.ts";
import { Harness } from "../../harness-lib/server/harness.ts";
import { Holds } from "../../harness-lib/server/line/holds.ts";
import { Records } from "../../harness-lib/server/records.ts";
import { harnessSettingsSchema } from "../../harness-lib/server/settings.ts";
import { breakablePath } from "../support/breakable-path.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { localSandboxes } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { endlessPool } from "../support/replica.ts";

const TOKEN = "made-up-bearer-token";
const LEASE_SECONDS = 2;
const store = useRedis();
const sandboxes = localSandboxes();
/** What the model does with each leaf, once the leaf has run a command. */
let converse: (leaf: { emit(event: object): void; signal: AbortSignal }) => Promise<string>;
let turns: number;

beforeEach(async () => {
  await store.redis.flushall();
  turns = 0;
});

async function leaseLocally() {
  const sandbox = sandboxes();
  const release = () => removeWorkspace(sandbox);
  return { ...sandbox, ref: { pod: "local" }, signal: new AbortController().signal, release };
}

/** A replica with a path of its own to Redis. */
async function startReplica(lease = leaseLocally) {
  const path = await breakablePath({ path: store.socket });
  const redis = connectService({ host: "127.0.0.1", port: path.port }).on("error", () => {});
  await once(redis, "ready");
  const own = { redis, prefix: store.prefix };
  const plan = () => async (leaf) => {
    await leaf.workspace.run("true");
    turns += 1;
    return converse(leaf);
  };
  const harness = new Harness({
    store: own,
    runtimes: { pi: { ...fakeRuntime(), plan } },
    log: createLogger("silent"),
    settings: harnessSettingsSchema.parse({ leaseSeconds: LEASE_SECONDS }),
    admission: new Admission({ path: () => "" }, own),
    pods: { pools: () => new Set(["default"]) },
    sandboxes: endlessPool(lease),
  });
  const ports = await harness.start({ token: TOKEN, port: 0, http2Port: 0, host: "127.0.0.1" });
  const client = new HarnessClient(async () => connect(ports.http2Port, "127.0.0.1"), TOKEN);
  let stopped: Promise<void>;
  const stop = () => {
    stopped ??= harness.stop();
    return stopped;
  };
  onTestFinished(async () => {
    path.mend();
    await stop();
    client.close();
    redis.disconnect();
    path.close();
  });
  const post = async (sessionId: string) => {
    const response = await fetch(`http://127.0.0.1:${ports.port}/runs`, {
      method: "POST",
      headers: { authorization: `Bearer ${TOKEN}` },
      body: JSON.stringify(envelope(sessionId)),
    });
    return { http: response.status, ...(await response.json()) };
  };
  return { path, client, stop, post };
}

function envelope(sessionId: string) {
  return { sessionId, kind: "prompt", prompt: "Go." };
}

async function textsOf(client: HarnessClient, sessionId: string) {
  const events = await Array.fromAsync(client.events(sessionId));
  return events.map((event) => event.text ?? event.type);
}

test("leaves outlive a Redis that is away for longer than every lock, and lose no event", async () => {
  const replicas = [await startReplica(), await startReplica()];
  const [{ client, post }] = replicas;
  const [away, back] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  converse = async ({ emit, signal }) => {
    const isFirst = turns === 1;
    await away.promise;
    for (const text of ["one", "two"]) emit({ type: "text", text });
    if (!isFirst) await back.promise;
    signal.throwIfAborted();
    return "Done.";
  };
  const endsInOutage = post("early");
  await expect.poll(() => turns).toBe(1);
  await client.submit(envelope("late"));
  await expect.poll(() => turns).toBe(2);
  const followed = textsOf(client, "late");

  for (const { path } of replicas) path.cut();
  away.resolve();
  await sleep(LEASE_SECONDS * 1500);
  for (const { path } of replicas) path.mend();
  // Long enough for the grace to end.
  await sleep(LEASE_SECONDS * 2000);
  back.resolve();

  expect(await endsInOutage).toMatchObject({ http: 200, status: "responded" });
  expect(await client.wait("late")).toMatchObject({ status: "responded" });
  const transcript = ["started", "one", "two", "ended"];
  expect([await textsOf(client, "early"), await followed]).toEqual([transcript, transcript]);
  expect(turns).toBe(2);
});

test("an event whose answer from Redis is lost is stored once", async () => {
  const { client, path } = await startReplica();
  let losing = false;
  let lost = 0;
  path.passes = (data, kind) => {
    if (kind === "request" && data.includes('"text":"one"') && lost === 0) losing = true;
    if (kind === "request" || !losing) return true;
    losing = false;
    lost += 1;
    path.reset();
    return false;
  };
  converse = async ({ emit }) => {
    for (const text of ["one", "two"]) emit({ type: "text", text });
    return "Done.";
  };
  await client.submit(envelope("leaf"));
  expect([await textsOf(client, "leaf"), lost]).toEqual([["started", "one", "two", "ended"], 1]);
});

test("a replica that alone is silent loses its leaf, and stops it when it is back", async () => {
  const silent = await startReplica();
  let stoppedWith: Error;
  converse = async ({ signal }) => {
    await once(signal, "abort");
    stoppedWith = signal.reason;
    throw stoppedWith;
  };
  await silent.client.submit(envelope("leaf"));
  await expect.poll(() => turns).toBe(1);
  const { client } = await startReplica();
  silent.path.cut();

  expect(await client.wait("leaf")).toMatchObject({ reason: "interrupted" });
  silent.path.mend();
  await expect.poll(() => stoppedWith).toMatchObject({ code: "interrupted" });
  expect(turns).toBe(1);
});

test("a replica that shuts down finishes its leaf, and sends other callers elsewhere", async () => {
  const replica = await startReplica();
  const answer = Promise.withResolvers<string>();
  converse = () => answer.promise;
  const running = replica.post("running");
  await expect.poll(() => turns).toBe(1);
  const stopped = replica.stop();
  const queued = replica.post("queued");
  await expect.poll(() => replica.client.list({ status: "queued" })).toHaveLength(1);
  answer.resolve("Done.");
  await stopped;

  expect(await running).toMatchObject({ http: 200, text: "Done." });
  expect(await queued).toMatchObject({ http: 503, reason: "harness_unreachable" });
  expect(await (await startReplica()).post("queued")).toMatchObject({ http: 200, text: "Done." });
  expect(turns).toBe(2);
});

test("a replica that shuts down does not wait with a leaf that has lost its pod and run nothing", async () => {
  const podAnswers = Promise.withResolvers();
  const shell = { call: () => podAnswers.promise };
  const replica = await startReplica(async () => ({ ...(await leaseLocally()), shell }));
  await replica.client.submit(envelope("leaf"));
  await expect.poll(() => replica.client.status("leaf")).toMatchObject({ status: "running" });
  const stopped = replica.stop();
  podAnswers.resolve({ exitCode: 1, output: Buffer.from("Gone.") });
  await stopped;

  converse = async () => "Done.";
  expect(await (await startReplica()).client.wait("leaf")).toMatchObject({ text: "Done." });
});

test("accepted leaves wait while results fill their share, through a cancel and a shutdown", async () => {
  const podIsFree = Promise.withResolvers<void>();
  let leases = 0;
  const first = await startReplica(async () => {
    if (leases++ > 0) await podIsFree.promise;
    return leaseLocally();
  });
  converse = async () => "Done.";
  await first.post("ended");
  for (const id of ["kept", "cancelled"]) await first.client.submit(envelope(id));
  await limitResults(store, 1);
  podIsFree.resolve();
  const waits = [{ message: "Results fill their share of Redis. The leaf waits for room." }];
  const records = new Records(store, 60);
  for (const id of ["kept", "cancelled"])
    await expect.poll(() => records.events(id, 0)).toMatchObject(waits);
  expect(await first.post("new")).toMatchObject({ http: 507, reason: "results_full" });
  await first.client.cancel("cancelled");
  const cancelled = await first.client.wait("cancelled");
  expect([cancelled.reason, cancelled.pod]).toEqual(["cancelled", undefined]);

  await first.stop();
  const { client } = await startReplica();
  expect(await client.status("kept")).toMatchObject({ status: "queued" });
  await limitResults(store, 1_000_000);
  expect(await client.wait("kept")).toMatchObject({ text: "Done." });
  expect(turns).toBe(2);
});

test("a leaf that a replica of 0.2.0 took over, which keeps no hold, can be taken from it", async () => {
  const records = new Records(store, 60);
  const holds = new Holds(store, 60_000);
  await records.create({ summary: { sessionId: "leaf", pool: "default", usage: NO_USAGE } });
  expect([await holds.take("leaf", "a"), await holds.take("leaf", "b")]).toEqual([true, false]);
  await records.change("leaf", { set: { owner: "0.2.0" } });
  expect([await holds.renew("leaf", "a"), await holds.take("leaf", "b")]).toEqual([false, true]);
});
