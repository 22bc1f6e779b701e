import { isDeepStrictEqual } from "node:util";
import type { PromotedBundle, Status } from "../../core/resource/schema.ts";
import type { SignatureGate } from "../signatures/signature-gate.ts";
import type { World } from "../world.ts";
import type { Decision } from "./decide.ts";

/** Progress is written at most this often, so that a quick warm-up costs one write. */
const PROGRESS_MS = 1000;

/** The only writer of a resource's status. It writes only what is new. */
export class StatusWriter {
  /** When progress that was held back is due. */
  dueAt = Number.POSITIVE_INFINITY;
  readonly #world: World;
  readonly #signatures?: SignatureGate;
  /** The version that the last write replaced. */
  #replacedVersion?: string;

  constructor(world: World, signatures?: SignatureGate) {
    this.#world = world;
    this.#signatures = signatures;
  }

  async write(bundle: PromotedBundle, draft: Status, decision?: Decision): Promise<void> {
    const status = this.#signatures?.describe(draft) ?? draft;
    const { resourceVersion } = bundle.metadata;
    if (this.#holdsBack(bundle, status, decision)) return;
    // The watch has yet to deliver the last write, and will queue the resource when it does.
    if (resourceVersion === this.#replacedVersion) return;
    if (isDeepStrictEqual(JSON.parse(JSON.stringify(status)), bundle.status)) return;
    if ((await this.#world.cluster.writeStatus(bundle, status)) === resourceVersion) return;
    this.#replacedVersion = resourceVersion;
    this.#world.report({ kind: "status", bundle, status });
  }

  /** Whether what there is to say is only progress, and can wait. */
  #holdsBack({ metadata, status: old }: PromotedBundle, status: Status, decision?: Decision) {
    const dueAt = Math.min(this.dueAt, Date.now() + PROGRESS_MS);
    this.dueAt = Number.POSITIVE_INFINITY;
    if (!decision?.pending.length) return false;
    if (!isDeepStrictEqual(status.revisions, old?.revisions ?? [])) return false;
    if (!isDeepStrictEqual(status.withheld, old?.withheld)) return false;
    const upToDate = !decision.blocker && old?.observedGeneration === metadata.generation;
    // After a restart, the count would otherwise fall to zero and climb back.
    if (upToDate && decision.pending.every(({ warmth }) => warmth.state === "checking"))
      return true;
    if (Date.now() >= dueAt) return false;
    this.dueAt = dueAt;
    return true;
  }
}
