import { isDeepStrictEqual } from "node:util";
import { PromoteError } from "../../core/error.ts";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { runnableRevisions } from "../../core/resource/schema.ts";
import { Controller } from "../../operator/controller.ts";
import { asStored, bundleOf } from "../support/bundles.ts";
import { ModelHarness } from "./model-harness.ts";

/** `needs` is a program that a pod may have, and `scores` is what each eval case gets. */
const KINDS = [
  {},
  {},
  { needs: "jq" },
  { needs: "jq", scores: { a: 1, b: 1 } },
  { scores: { a: 1, b: 0.5 } },
  { needs: "absent", scores: { a: 1 } },
];

export const BLOBS = KINDS.map(({ needs, scores }, i) => {
  const bundle = bundleOf({ "skills/same/SKILL.md": "same", "skills/own/SKILL.md": `v${i}` });
  const evals = scores && Object.keys(scores).map((name) => ({ name, runs: 2 }));
  const stored = { ...asStored(bundle), manifest: { ...bundle.manifest, evals }, startKey: needs };
  return { ...bundle, needs, scores, stored };
});

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
const never = () => new Promise(() => {});

/**
 * A cluster, a Redis, a harness and pods in memory, under a real controller. Every operation takes a seeded
 * time, and watches lag. Whatever breaks a promise of the operator is noted in `violations`.
 */
export class Model {
  resources = new Map();
  history = new Map();
  /** By name: { identity, pool, isolated, environment, cacheSizeLimit, fault, copies: digest => "intact" | "damaged" }. */
  pods = new Map();
  elasticPools = new Map();
  /** By digest: "sound" or "corrupt". */
  blobs = new Map();
  retired = new Set();
  lastUsed = new Map();
  leaves = [];
  /** Every revision that a status has listed. A harness's view can be that stale. */
  everListed = [];
  faults = { api: false, store: false, watch: false, harness: false, model: false, queue: false };
  violations = [];
  /** The signature policy of the next operator to start. */
  signatures = undefined;
  writes = 0;
  harness = new ModelHarness(this);
  #verified = new Set();
  #warmed = new Set();
  #skipped = new Set();
  #counter = 0;
  #random;
  #operator;

  constructor(seed: number, { blobs = BLOBS, retireAfterMs = 150_000 } = {}) {
    this.catalogue = blobs;
    this.retireAfterMs = retireAfterMs;
    let state = seed;
    this.#random = () => {
      state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
      return state / 2 ** 32;
    };
    this.restartOperator();
  }

  random() {
    return this.#random();
  }

  get controller() {
    return this.#operator.controller;
  }

  next() {
    return String(++this.#counter);
  }

  restartOperator() {
    this.stop();
    const operator = { alive: true, bundles: new Map(this.resources), pods: this.#readyPods() };
    const world = {
      ...operator,
      elasticPools: this.elasticPools,
      cluster: this.#cluster(operator),
      store: this.#store(operator),
      openHarness: (onAway) => this.harness.open(operator, onAway),
      signatures: this.signatures,
      report() {},
    };
    operator.controller = new Controller(world, { retireAfterMs: this.retireAfterMs });
    this.#operator = operator;
  }

  stop() {
    if (!this.#operator) return;
    this.#operator.alive = false;
    this.#operator.controller.stop();
  }

  save(resource) {
    const saved = { ...resource, metadata: { ...resource.metadata, resourceVersion: this.next() } };
    this.resources.set(resource.metadata.name, saved);
    this.#skipped.add(saved.metadata.annotations?.[ANNOTATIONS.skipChecks]);
    this.notify();
    return saved;
  }

  /** Lets the operator's watches catch up, a little later. */
  notify() {
    setTimeout(() => {
      if (this.faults.watch) return;
      const { bundles, pods, controller } = this.#operator;
      catchUp(bundles, this.resources, (name) => controller.bundleChanged(name));
      catchUp(pods, this.#readyPods(), (name) => controller.podChanged(name));
    }, this.#random() * 40);
  }

  /** What a harness does: pin, then lease a pod that has the copy. */
  startLeaf({ digest, pool }) {
    if (this.faults.store || this.retired.has(`${pool} ${digest}`)) return;
    const pod = [...this.pods.values()].find(
      (candidate) => candidate.pool === pool && candidate.copies.has(digest),
    );
    this.leaves.push({ digest, copies: pod?.copies });
  }

  endLeaf() {
    const leaf = this.leaves.shift();
    if (leaf) this.lastUsed.set(leaf.digest, Date.now());
  }

  /** Whether the history lets a revision be current without checks. */
  isSpared({ metadata }, { digest, pool }): boolean {
    const entries = this.history.get(metadata.uid) ?? [];
    const entry = entries.find((each) => each.digest === digest && each.pool === pool);
    if (!entry?.checks?.skipped) return entry !== undefined;
    return entry === entries[0] || metadata.annotations?.[ANNOTATIONS.rollbackTo] === digest;
  }

  #readyPods() {
    return new Map(
      [...this.pods].map(([name, { identity, pool, isolated, environment, cacheSizeLimit }]) => [
        name,
        { name, identity, pool, isolated, environment, cacheSizeLimit },
      ]),
    );
  }

  #check(holds: unknown, promise: string) {
    if (!holds) this.violations.push(promise);
  }

  #checkGate({ metadata, spec }, entry) {
    const { harness } = this;
    const isSkipped = metadata.annotations?.[ANNOTATIONS.skipChecks] === entry.digest;
    const isRollback = entry.digest !== spec.digest;
    this.#check(isRollback || !spec.candidate, "admitted a candidate");
    const passed = harness.hasStarted(entry) && harness.hasPassed(entry, spec.checks?.threshold);
    this.#check(passed || isSkipped, "admitted a revision that was not checked");
    this.#check(passed || entry.checks?.skipped, "did not record that checks were skipped");
  }

  /** A call that takes time both ways, and whose answer may be lost after it took effect. */
  async #api(operator, effect) {
    await sleep(this.#random() * 30);
    if (!operator.alive) await never();
    if (this.faults.api && this.#random() < 0.5) throw new Error("500");
    const result = effect();
    await sleep(this.#random() * 30);
    if (this.faults.api && this.#random() < 0.5) throw new Error("lost answer");
    return result;
  }

  #cluster(operator) {
    const entriesOf = ({ metadata }) => this.history.get(metadata.uid) ?? [];
    const without = (bundle, entry) =>
      entriesOf(bundle).filter((e) => e.digest !== entry.digest || e.pool !== entry.pool);
    const write = (effect) =>
      this.#api(operator, () => {
        this.writes += 1;
        return effect();
      });
    return {
      listHistory: (bundle) => this.#api(operator, () => entriesOf(bundle)),
      saveHistory: (bundle, entry) =>
        write(() => {
          const isSame = ({ number, digest }) => number === entry.number && digest === entry.digest;
          if (entriesOf(bundle).some(isSame)) {
            const amended = entriesOf(bundle).map((each) => (isSame(each) ? entry : each));
            return void this.history.set(bundle.metadata.uid, amended);
          }
          this.#check(
            this.#verified.has(entry.digest),
            "admitted a digest that was never verified",
          );
          this.#check(
            this.#warmed.has(`${entry.pool} ${entry.digest}`),
            "admitted a digest that no pod had",
          );
          this.#check(!entry.lockfile.commands.includes("lie"), "admitted a false lockfile");
          if (!this.isSpared(bundle, entry)) this.#checkGate(bundle, entry);
          this.history.set(bundle.metadata.uid, [entry, ...without(bundle, entry)]);
        }),
      deleteHistory: (bundle, entry) =>
        write(() => void this.history.set(bundle.metadata.uid, without(bundle, entry))),
      writeStatus: (bundle, status) =>
        write(() => {
          const stored = this.resources.get(bundle.metadata.name);
          if (stored?.metadata.resourceVersion !== bundle.metadata.resourceVersion)
            throw new Error("409");
          for (const { digest, pool } of status.revisions) {
            const known = entriesOf(bundle).some(
              (entry) => entry.digest === digest && entry.pool === pool,
            );
            this.#check(known, "listed a revision that is not in the history");
          }
          for (const candidate of status.candidates ?? []) {
            const mayRun =
              this.harness.hasStarted(candidate) || this.#skipped.has(candidate.digest);
            this.#check(mayRun, "offered a candidate that was not seen to start");
          }
          this.everListed.push(...runnableRevisions(status));
          return this.save({ ...stored, status: JSON.parse(JSON.stringify(status)) }).metadata
            .resourceVersion;
        }),
      openCache: (pod) => this.#api(operator, () => this.#cache(operator, pod)),
    };
  }

  /** Commands take effect at once and in order, as on one connection. Only the answer is late. */
  #store(operator) {
    const command =
      (effect) =>
      async (...args) => {
        if (!operator.alive) await never();
        if (this.faults.store) throw new PromoteError("store_unreachable", "down");
        const result = Promise.try(effect, ...args);
        await Promise.allSettled([result, sleep(this.#random() * 30)]);
        return result;
      };
    const isPinned = (digest) =>
      this.leaves.some((leaf) => leaf.digest === digest) || this.harness.pins(digest);
    return {
      read: command((digest) => {
        const state = this.blobs.get(digest);
        if (state === "corrupt") this.blobs.delete(digest);
        if (state !== "sound") throw new PromoteError(state ? "BlobCorrupt" : "BlobMissing", "bad");
        this.#verified.add(digest);
        return this.catalogue.find((blob) => blob.digest === digest).stored;
      }),
      isIdle: command(
        ({ digest }, ms) =>
          !isPinned(digest) && Date.now() - (this.lastUsed.get(digest) ?? 0) >= ms,
      ),
      retireUnlessPinned: command(
        ({ digest, pool }) => !isPinned(digest) && Boolean(this.retired.add(`${pool} ${digest}`)),
      ),
      reinstate: command((placements) =>
        placements.map(({ digest, pool }) => this.retired.delete(`${pool} ${digest}`)),
      ),
    };
  }

  /** As if no two copies shared a file. */
  #cacheBytes(pod): number {
    return [...pod.copies.keys()].reduce((sum, digest) => sum + this.#bytesOf(digest), 0);
  }

  #bytesOf(digest: string): number {
    return this.catalogue.find((blob) => blob.digest === digest).stored.copy.bytes;
  }

  #cache(operator, seen) {
    const cache = { closed: false, close: () => Object.assign(cache, { closed: true }) };
    const lose = (code) => {
      cache.close();
      throw new PromoteError(code, code);
    };
    const call =
      (effect) =>
      async (...args) => {
        await sleep(this.#random() * 300);
        const pod = this.pods.get(seen.name);
        if (!operator.alive) await never();
        if (cache.closed || pod?.identity !== seen.identity || pod.fault === "cut")
          lose("ExecFailed");
        if (pod.fault === "hang") await sleep(30_000).then(() => lose("PodTimeout"));
        return effect(pod, ...args);
      };
    const noteWarm = (digest) => Boolean(this.#warmed.add(`${seen.pool} ${digest}`));
    return Object.assign(cache, {
      list: call((pod) => ({ digests: [...pod.copies.keys()], leftovers: [] })),
      findDamaged: call((pod, copies) =>
        copies.filter(({ digest }) => !(pod.copies.get(digest) === "intact" && noteWarm(digest))),
      ),
      install: call((pod, _bundle, { digest }) => {
        if (pod.fault === "full") throw new PromoteError("DiskFull", "full");
        this.#check(this.#verified.has(digest), "sent a pod a digest that was never verified");
        pod.copies.set(digest, "intact");
        noteWarm(digest);
        this.#check(
          !(this.#cacheBytes(pod) > Number(pod.cacheSizeLimit)),
          "filled a cache past its limit",
        );
        return { sentBytes: 1, diskBytes: this.#bytesOf(digest) };
      }),
      measure: call((pod) => this.#cacheBytes(pod)),
      prepare: call(() => {}),
      remove: call((pod, digest) => {
        const inUse = this.leaves.some(
          (leaf) => leaf.digest === digest && leaf.copies === pod.copies,
        );
        this.#check(!inUse, "removed a digest that a leaf uses");
        pod.copies.delete(digest);
      }),
    });
  }
}

function catchUp(
  view: Map<string, object>,
  truth: Map<string, object>,
  onChange: (name: string) => void,
) {
  for (const name of new Set([...view.keys(), ...truth.keys()])) {
    if (isDeepStrictEqual(view.get(name), truth.get(name))) continue;
    if (truth.has(name)) view.set(name, truth.get(name));
    else view.delete(name);
    onChange(name);
  }
}
