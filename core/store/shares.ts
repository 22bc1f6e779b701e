import { MiB } from "../bundle/limits.ts";

/**
 * Divides the memory that an installation may use. The ledger of usage takes up to half as much as
 * the results, and the journals of runs a quarter. The rest is for leases, the queue and pins, for the results of leaves that are
 * running, and for Redis's own buffers.
 */
export function sharesOf(memoryBytes: number) {
  return { bundles: Math.floor(memoryBytes / 2), results: Math.floor(memoryBytes / 5) };
}

/** The chart's default, which holds until the operator has stored the installation's own shares. */
export const DEFAULT_MEMORY_BYTES = 2048 * MiB;
