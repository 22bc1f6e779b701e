import { PromoteError } from "../../core/error.ts";
import { formatBytes } from "../../core/format-bytes.ts";
import { bytesOf } from "../../core/kube/quantity.ts";
import type { SandboxPod } from "../../core/sandbox/pod.ts";
import type { Cache } from "../world.ts";

/** File systems differ in what a file and a folder take, so a copy's size is an estimate. */
const FILL_AT_MOST = 0.95;

export interface CacheUse {
  pool: string;
  used: number;
  limit: number;
}

/** Adds up a pod's cache. An emptyDir takes writes past its limit, and the kubelet then evicts the pod. */
export class CacheRoom {
  readonly limit: number;
  /** The last measurement, and what was installed since. Removals show in the next measurement. */
  used = 0;

  static of({ cacheSizeLimit }: SandboxPod): CacheRoom | undefined {
    const limit = bytesOf(cacheSizeLimit);
    // The kubelet takes a limit of zero for none.
    return limit > 0 ? new CacheRoom(limit) : undefined;
  }

  private constructor(limit: number) {
    this.limit = limit;
  }

  get free(): number {
    return Math.max(0, Math.floor(this.limit * FILL_AT_MOST) - this.used);
  }

  add(bytes: number): void {
    this.used += bytes;
  }

  async measure(cache: Cache): Promise<void> {
    this.used = await cache.measure();
  }

  tooSmallFor(bytes: number): PromoteError {
    const total = `The cache would have to hold ${formatBytes(this.used + bytes)}`;
    const allowed = `${FILL_AT_MOST * 100}% of its ${formatBytes(this.limit)} may be filled`;
    return new PromoteError(
      "DiskFull",
      `${total}, ${formatBytes(bytes)} of them new, and ${allowed}.`,
    );
  }
}
