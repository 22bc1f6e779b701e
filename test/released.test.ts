import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { readLockfile } from "../cli/lockfile-io.ts";
import { resultSchema } from "../core/leaf/result.ts";
import { describeBundle, formatLockfile } from "../core/lockfile.ts";
import { specSchema, statusSchema } from "../core/resource/fields.ts";
import { listHistory, toControllerRevision } from "../core/resource/history.ts";
import { Leases } from "../harness-lib/pool/leases.ts";
import { Line } from "../harness-lib/server/line/line.ts";
import { Records } from "../harness-lib/server/records.ts";
import { liveStore } from "../operator/live-store.ts";
import { fingerprint, parseCall } from "../workflow/engine/call.ts";
import { readJournal } from "../workflow/journal/read.ts";
import { ROOT } from "./support/files.ts";
import { useRedis } from "./support/redis.ts";

// Each folder holds what that release stored when it pushed fixtures/demo and ran a workflow on it.
const RELEASED = join(ROOT, "fixtures/released");
const store = useRedis();

describe.each(readdirSync(RELEASED))("what %s stored", (release) => {
  const path = (name) => join(RELEASED, release, name);
  const json = (name) => JSON.parse(readFileSync(path(name), "utf8"));
  const resource = json("promotedbundle.json");

  test("its lockfile is read, and written back the same", () => {
    const file = path("promoted.lock.json");
    expect(formatLockfile(readLockfile(file))).toBe(readFileSync(file, "utf8"));
  });

  test("its resource and revisions lose no field", async () => {
    expect(specSchema.parse(resource.spec)).toEqual(resource.spec);
    expect(statusSchema.parse(resource.status)).toEqual(resource.status);
    const stored = json("controllerrevisions.json");
    const history = await listHistory({ path: () => "", request: async () => stored }, resource);
    const written = history.map((entry) => toControllerRevision(resource, entry));
    expect(stored.items).toMatchObject(JSON.parse(JSON.stringify(written)));
  });

  test("its blob verifies, and describes the copies that pods already have", async () => {
    for (const [key, value] of Object.entries(json("store.json")))
      await store.redis.set(store.prefix + key, Buffer.from(value, "base64"));
    const { manifest, manifestDigest, copy } = await liveStore(store).read(resource.spec.digest);
    expect(resource.spec.lockfile).toMatchObject(describeBundle(manifest));
    expect(resource.status.revisions).toMatchObject([
      { manifestDigest, cacheDigest: copy.fingerprint },
    ]);
  });

  test("its journal is read, and a resume matches its agents", async () => {
    const run = await readJournal(path("journal.jsonl"));
    const plan = { harness: "leaf", limits: {} };
    const expected = [9, 3].map((days, index) => {
      const call = parseCall(`Team plan cancelled after ${days} days`, { entry: "triage" }, plan);
      return { key: `${fingerprint(call, "", run.digest)}#1`, result: run.result[index] };
    });
    expect(run).toMatchObject({ status: "succeeded", agents: expected });
  });
});

test("the leaves that 0.2.0 left ended, running and queued are read, and the queued one is taken", async () => {
  const keys = JSON.parse(readFileSync(join(RELEASED, "0.2.0/leaves.json"), "utf8"));
  for (const [key, [command, ...args]] of Object.entries(keys))
    await store.redis.call(command, store.prefix + key, ...args);
  const records = new Records(store, 60);

  const leaves = await Array.fromAsync(records.summaries());
  expect(leaves.map(({ status }) => status)).toEqual([
    "queued",
    "running",
    "responded",
    "responded",
  ]);
  const ended = await records.result(leaves[2].sessionId);
  expect(resultSchema.parse(ended)).toEqual(ended);
  expect(ended).toMatchObject({
    text: expect.stringContaining("Recommend a refund"),
    findings: [{}],
  });
  expect((await records.events(ended.sessionId, 0)).at(-1)).toMatchObject({ type: "ended" });
  const { lease } = await records.read("running", "lease");
  expect(await new Leases(store).get(lease.uid)).toMatchObject({ epoch: lease.epoch });

  const line = new Line(store, 60_000);
  expect(await line.take(await line.call("default"))).toMatchObject({ sessionId: "queued" });
  expect(await line.call("default")).toBe("empty");
});
