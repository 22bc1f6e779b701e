import type { Bundle } from "../../core/bundle/pack.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import type { Lockfile } from "../../core/lockfile.ts";
import type { OciSource } from "../../core/resource/schema.ts";
import type { Origin } from "../cluster/origin.ts";

/** The revision that is being copied. */
export interface Original {
  /** Its `options` have the name and the pool that it has where it is. */
  lockfile: Lockfile;
  /** Set if no lockfile came with it, so that nothing says which of its files are personal. */
  isLockfileMadeUp?: boolean;
  /** The registry that holds it, with its signatures, if one does. */
  source?: OciSource;
  origin: Origin;
  /** Set unless it is copied from a registry. */
  cluster?: { api: KubeApi; revision?: number };
  /** What someone who asked for it by name may not expect. */
  note?: string;
  /** Reads it whole, and verifies it against its digest. */
  read(): Promise<Bundle>;
}
