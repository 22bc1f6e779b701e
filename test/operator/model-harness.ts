import { PromoteError } from "../../core/error.ts";
import { hasEnded, NO_USAGE } from "../../core/leaf/result.ts";
import { listedRevisions } from "../../core/resource/schema.ts";

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/** The model's harness. It runs checks by what the catalogue says of each blob. */
export class ModelHarness {
  /** By sessionId: the envelope and the result in one. */
  leaves = new Map();
  /** Set it to have every new leaf refused with this error. */
  refusal = undefined;
  #model;
  #waiters = new Map();

  constructor(model) {
    this.#model = model;
  }

  /** A client. One of an operator that has died never answers. */
  open(operator, onAway) {
    const model = this.#model;
    const request =
      (effect) =>
      async (...args) => {
        await sleep(model.random() * 30);
        if (!operator.alive) await new Promise(() => {});
        if (!model.faults.harness) return effect(...args);
        const away = new PromoteError("harness_unreachable", "away");
        onAway(away);
        await sleep(5000);
        throw away;
      };
    return {
      submit: request((envelope) => ({ ...this.#submit(envelope) })),
      status: request((id) => ({ ...this.leaves.get(id) })),
      wait: request((id, signal) => this.#wait(this.leaves.get(id), signal)),
      list: request(({ status }) => this.openLeaves().filter((leaf) => leaf.status === status)),
      cancel: request((id) => this.#fail(this.leaves.get(id), "cancelled")),
      close() {},
    };
  }

  openLeaves() {
    return [...this.leaves.values()].filter((leaf) => !hasEnded(leaf));
  }

  pins(digest: string): boolean {
    return this.openLeaves().some(({ configRef }) => configRef === digest);
  }

  kill() {
    const running = this.openLeaves().filter(({ status }) => status === "running");
    for (const leaf of running) this.#fail(leaf, "interrupted");
  }

  /** Whether it needs nothing, or a bundle that needs the same has started in its pool. */
  hasStarted({ digest, pool }): boolean {
    const { needs } = this.#blob(digest);
    const shows = (leaf) =>
      leaf.startCheck &&
      leaf.status === "responded" &&
      leaf.pool === pool &&
      this.#blob(leaf.configRef).needs === needs;
    return !needs || [...this.leaves.values()].some(shows);
  }

  hasPassed({ digest, pool }, threshold = 1): boolean {
    const runs = [...this.leaves.values()].filter(
      (leaf) => leaf.configRef === digest && leaf.pool === pool && leaf.grade?.score >= threshold,
    );
    return Object.keys(this.#blob(digest).scores ?? {}).every(
      (name) => runs.filter(({ evalCase }) => evalCase === name).length >= 2,
    );
  }

  #blob(digest: string) {
    return this.#model.catalogue.find((blob) => blob.digest === digest);
  }

  #submit(envelope) {
    const model = this.#model;
    const { sessionId, configRef, pool } = envelope;
    if (this.leaves.has(sessionId)) return this.leaves.get(sessionId);
    const listed = [...model.resources.values()].flatMap(({ status }) => listedRevisions(status));
    if (!listed.some((revision) => revision.digest === configRef && revision.pool === pool)) {
      throw new PromoteError("config_not_ready", "not listed");
    }
    if (model.retired.has(`${pool} ${configRef}`)) throw new PromoteError("config_deleted", "gone");
    if (this.refusal) throw this.refusal;
    const run = (id: string) => id.replace(/\.\d+$/, "");
    if (
      [...this.leaves.values()].some((leaf) => leaf.grade && run(leaf.sessionId) === run(sessionId))
    ) {
      model.violations.push("ran a finished case again");
    }
    const leaf = { ...envelope, status: "queued", usage: NO_USAGE, queuedAt: new Date().toJSON() };
    this.leaves.set(sessionId, leaf);
    void this.#run(leaf);
    return leaf;
  }

  async #run(leaf) {
    const model = this.#model;
    while (model.faults.queue && !hasEnded(leaf)) await sleep(5000);
    if (hasEnded(leaf)) return;
    const pods = [...model.pods.values()].filter(({ pool }) => pool === leaf.pool);
    const pod = pods[Math.floor(model.random() * pods.length)];
    leaf.status = "running";
    await sleep(200 + model.random() * 2000);
    const { needs, scores } = this.#blob(leaf.configRef);
    if (!pod) this.#fail(leaf, "no_sandbox");
    else if (leaf.startCheck && pod.environment !== needs) this.#fail(leaf, "program_missing");
    else if (leaf.startCheck) this.#end(leaf, { status: "responded" });
    else if (model.faults.model) this.#fail(leaf, "model_error");
    else {
      const score = scores[leaf.evalCase];
      const graders = [{ name: "judge", passed: score === 1, weight: 1, explanation: "So it is." }];
      const usage = { ...NO_USAGE, costUsd: 0.25 };
      this.#end(leaf, { status: "responded", usage, grade: { score, graders } });
    }
  }

  #wait(leaf, signal) {
    return new Promise((resolve, reject) => {
      if (hasEnded(leaf)) resolve({ ...leaf });
      if (signal.aborted) reject(signal.reason);
      signal.addEventListener("abort", () => reject(signal.reason));
      this.#waiters.set(leaf, [...(this.#waiters.get(leaf) ?? []), resolve]);
    });
  }

  #fail(leaf, reason: string) {
    return this.#end(leaf, { status: "failed", reason, message: reason });
  }

  #end(leaf, ending) {
    if (!hasEnded(leaf)) Object.assign(leaf, ending);
    for (const resolve of this.#waiters.get(leaf) ?? []) resolve({ ...leaf });
    return leaf;
  }
}
