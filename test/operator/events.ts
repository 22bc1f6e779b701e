import * as fc from "fast-check";
import { ANNOTATIONS } from "../../core/resource/names.ts";
import { lockfileOf } from "../support/bundles.ts";
import { BLOBS } from "./model.ts";

const DEFAULTS = { minReady: 1, revisionHistoryLimit: 1, interval: "5m", suspend: false };

function changeSpec(model, name, changes) {
  const old = model.resources.get(name) ?? {
    metadata: { name, uid: model.next(), generation: 0 },
    spec: DEFAULTS,
  };
  const metadata = { ...old.metadata, generation: old.metadata.generation + 1 };
  model.save({ ...old, metadata, spec: { ...old.spec, ...changes } });
}

const changePod = (model, name, changes) => Object.assign(model.pods.get(name) ?? {}, changes);

/** What can happen to a model. A blob is given by its index in the model's catalogue. */
export const events = {
  push(model, name, blob, pool, candidate = false) {
    events.upload(model, blob);
    events.apply(model, name, blob, pool, false, candidate);
  },
  accept: (model, name) =>
    model.resources.has(name) && changeSpec(model, name, { candidate: false }),
  setChecks: (model, name, checks) =>
    model.resources.has(name) && changeSpec(model, name, { checks }),
  skipChecks(model, name, blob, pool) {
    events.push(model, name, blob, pool);
    events.annotate(model, name, "skipChecks", blob);
  },
  apply(model, name, blob, pool, lies, candidate = false) {
    const lockfile = { ...lockfileOf(model.catalogue[blob]), commands: lies ? ["lie"] : [] };
    changeSpec(model, name, { digest: lockfile.digest, lockfile, pool, candidate });
  },
  upload(model, blob) {
    const { digest } = model.catalogue[blob];
    if (model.faults.store) return;
    if (!model.blobs.has(digest)) model.blobs.set(digest, "sound");
    model.controller.blobPushed(digest);
  },
  suspend: (model, name, suspend) =>
    model.resources.has(name) && changeSpec(model, name, { suspend }),
  annotate(model, name, key, blob) {
    const old = model.resources.get(name);
    const annotations = { [ANNOTATIONS[key]]: model.catalogue[blob].digest };
    if (old) model.save({ ...old, metadata: { ...old.metadata, annotations } });
  },
  fault(model, what, on) {
    if (what === "store" && model.faults.store && !on) model.controller.storeReconnected();
    model.faults[what] = on;
  },
  delete: (model, name) => model.resources.delete(name),
  corrupt: (model, blob) => model.blobs.set(model.catalogue[blob].digest, "corrupt"),
  flush: (model) => model.blobs.clear(),
  /** A pod's environment is the one program that it has. */
  createPod(model, name, pool, isolated, environment = "jq") {
    model.pods.set(name, {
      identity: model.next(),
      pool,
      isolated,
      environment,
      copies: new Map(),
    });
  },
  rollPool(model, environment) {
    for (const [name, { pool, isolated }] of model.pods) {
      events.createPod(model, name, pool, isolated, environment);
    }
  },
  killHarness: (model) => model.harness.kill(),
  deletePod: (model, name) => model.pods.delete(name),
  restartPod: (model, name) => changePod(model, name, { identity: model.next() }),
  relabelPod: (model, name, pool) => changePod(model, name, { pool }),
  breakPod: (model, name, fault) => changePod(model, name, { fault }),
  damage: (model, name, blob) =>
    model.pods.get(name)?.copies.set(model.catalogue[blob].digest, "damaged"),
  killOperator: (model) => model.restartOperator(),
  runShortOfRoom: (model) => void model.controller.retireUnused(),
  startLeaf: (model, pick) =>
    model.everListed.length > 0 &&
    model.startLeaf(model.everListed[pick % model.everListed.length]),
  endLeaf: (model) => model.endLeaf(),
};

const resource = fc.constantFrom("a", "b");
const pod = fc.constantFrom("p1", "p2", "p3");
const pool = fc.constantFrom("main", "main", "main", "other");
const blob = fc.nat(BLOBS.length - 1);
const event = (weight, name, ...args) => ({
  weight,
  arbitrary: fc.tuple(fc.constant(name), ...args),
});

export const anyEvent = fc.oneof(
  event(9, "push", resource, blob, pool, fc.constantFrom(false, false, false, true)),
  event(2, "accept", resource),
  event(1, "skipChecks", resource, blob, pool),
  event(1, "setChecks", resource, fc.constantFrom({ threshold: 0.5 }, {})),
  event(1, "annotate", resource, fc.constantFrom("retryChecksAt", "pushedAt"), blob),
  event(2, "fault", fc.constantFrom("harness", "model", "queue"), fc.boolean()),
  event(1, "killHarness"),
  event(1, "rollPool", fc.constantFrom("jq", "bare")),
  event(2, "apply", resource, blob, pool, fc.constantFrom(false, false, true)),
  event(1, "upload", blob),
  event(1, "suspend", resource, fc.boolean()),
  event(2, "annotate", resource, fc.constantFrom("rollbackTo", "reconcileAt", "revoked"), blob),
  event(3, "fault", fc.constantFrom("api", "store", "watch"), fc.boolean()),
  event(2, "delete", resource),
  event(1, "corrupt", blob),
  event(1, "flush"),
  event(3, "createPod", pod, pool, fc.boolean()),
  event(1, "deletePod", pod),
  event(1, "restartPod", pod),
  event(1, "relabelPod", pod, pool),
  event(2, "breakPod", pod, fc.constantFrom("hang", "full", "cut", undefined)),
  event(2, "damage", pod, blob),
  event(2, "killOperator"),
  event(2, "runShortOfRoom"),
  event(5, "startLeaf", fc.nat()),
  event(2, "endLeaf"),
);
