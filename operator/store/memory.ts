import type { Store } from "../../core/store/keys.ts";
import { sharesOf } from "../../core/store/shares.ts";

/** Bundles never take Redis past this share of its maxmemory, whatever else it holds. */
const FILL_AT_MOST = 0.8;

export interface ServerMemory {
  /** 0 if Redis has no limit, or does not tell. */
  max: number;
  /** Without the buffers of clients and replicas, which come and go. */
  used: number;
  /** The policy by which Redis drops keys when it is full, if it does. */
  evictionPolicy: string | undefined;
}

/** Managed services hide CONFIG, but INFO has all of this. An ACL may hide that too. */
export async function readMemory({ redis }: Store): Promise<ServerMemory | undefined> {
  const info = await redis.info("memory").catch(() => undefined);
  if (info === undefined) return undefined;
  const field = (name: string) => new RegExp(`^${name}:(\\S+)`, "m").exec(info)?.[1];
  const bytes = (name: string) => Number(field(name) ?? 0);
  const policy = field("maxmemory_policy");
  return {
    max: bytes("maxmemory"),
    used: bytes("used_memory") - bytes("mem_clients_normal") - bytes("mem_not_counted_for_evict"),
    evictionPolicy: policy === "noeviction" ? undefined : policy,
  };
}

/** The limits for an installation that was given `allowed` bytes, and whose bundles take `stored`. */
export function limitsFor(allowed: number, server: ServerMemory | undefined, stored: number) {
  if (!server?.max) return sharesOf(allowed);
  const { bundles, results } = sharesOf(Math.min(allowed, server.max));
  // Other installations, or other programs, may have filled a Redis that is shared.
  const reachable = Math.floor(stored + server.max * FILL_AT_MOST - server.used);
  return { bundles: Math.max(0, Math.min(bundles, reachable)), results };
}

/** Reads a size as redis.conf and the chart write it, such as 2gb. */
export function parseMemory(text: string): number {
  const [, count, unit = ""] = /^(\d+)([kmg])b$/.exec(text) ?? [];
  if (!count) throw new Error(`"${text}" is not a size such as 512mb or 2gb.`);
  return Number(count) * 1024 ** (1 + "kmg".indexOf(unit));
}
