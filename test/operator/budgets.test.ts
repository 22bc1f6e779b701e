import { afterEach, expect, test, vi } from "vitest";
import { shortDigest } from "../../core/digest.ts";
import { conditionOf } from "../../core/resource/schema.ts";
import { asStored, bundleOf } from "../support/bundles.ts";
import { events } from "./events.ts";
import { Model } from "./model.ts";

const MINUTE = 60_000;
const wait = (ms: number) => vi.advanceTimersByTimeAsync(ms);

afterEach(() => {
  vi.clearAllTimers();
  vi.useRealTimers();
});

/** One resource, with a history limit of 1, on one pod. Each save has `bytes` of its own. */
function start(saves: number, { bytes = 10, cacheSizeLimit = undefined } = {}) {
  vi.useFakeTimers({ now: 1e12, toFake: ["setTimeout", "clearTimeout", "Date"] });
  const blobs = Array.from({ length: saves }, (_, i) => {
    const bundle = bundleOf({ "skills/a/SKILL.md": `${i}`.padEnd(bytes) });
    return { ...bundle, stored: asStored(bundle) };
  });
  const model = new Model(1, { blobs, retireAfterMs: 60 * MINUTE });
  const addPod = (name, limit) => {
    events.createPod(model, name, "main", true);
    model.pods.get(name).cacheSizeLimit = limit;
    model.notify();
  };
  addPod("pod", cacheSizeLimit);
  const indexOf = (digest) => blobs.findIndex((blob) => blob.digest === digest);
  const status = () => model.resources.get("a").status;
  return {
    model,
    blobs,
    addPod,
    status,
    async save(index: number, pauseMs = 3000) {
      events.push(model, "a", index, "main");
      await wait(pauseMs);
    },
    revisions: () => status().revisions.map(({ digest }) => indexOf(digest)),
    copies: (pod = "pod") => [...model.pods.get(pod).copies.keys()].map(indexOf),
  };
}

test("150 saves leave the history limit within minutes, whatever the interval", async () => {
  const { model, save, revisions, copies } = start(150);
  await save(0);
  const resource = model.resources.get("a");
  model.save({ ...resource, spec: { ...resource.spec, interval: "24h" } });
  for (let index = 1; index < 150; index++) await save(index);
  expect(revisions(), "what was current a minute ago can still run").toContain(130);
  expect(revisions().length).toBeLessThan(50);
  await wait(3 * MINUTE);
  expect([revisions(), copies()]).toEqual([
    [149, 148],
    [148, 149],
  ]);
  expect(model.violations).toEqual([]);
});

test("a revision that a leaf used stays for an hour, also when room is short, and no longer while saves go on", async () => {
  const { model, blobs, save, revisions } = start(70);
  await save(0);
  model.startLeaf({ digest: blobs[0].digest, pool: "main" });
  model.endLeaf();
  for (let index = 1; index < 58; index++) await save(index, MINUTE);
  events.runShortOfRoom(model);
  await wait(1000);
  expect(revisions()).toEqual([57, 56, 0]);
  for (let index = 58; index < 70; index++) await save(index, MINUTE);
  expect(revisions()).not.toContain(0);
});

test("unused revisions make way in a cache that is full, with no failure shown", async () => {
  const { model, blobs, save, status } = start(12, { bytes: 1e6, cacheSizeLimit: "4e6" });
  for (const [index, { digest }] of blobs.entries()) {
    await save(index, 6000);
    expect(status()).toMatchObject({ digest, pods: { failures: [] } });
  }
  expect(model.violations).toEqual([]);
});

test("status names an earlier revision that a pod has no room for, until that pod is gone", async () => {
  const { model, blobs, addPod, save, status, copies } = start(2, { bytes: 1e6 });
  await save(0);
  await save(1);
  addPod("small", "1500000");
  await wait(MINUTE);
  expect(copies("small")).toEqual([1]);
  expect(conditionOf(status(), "Ready").status).toBe("True");
  expect(conditionOf(status(), "CacheFull").message).toBe(
    `1 pod has no room for ${shortDigest(blobs[0].digest)}. small: The cache would have to hold ` +
      "2.0 MB, 1.0 MB of them new, and 95% of its 1.5 MB may be filled.",
  );
  events.deletePod(model, "small");
  model.notify();
  await wait(1000);
  expect([conditionOf(status(), "CacheFull"), model.violations]).toEqual([undefined, []]);
});
