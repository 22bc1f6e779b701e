import * as z from "zod";
import { digestSchema } from "../digest.ts";
import { formatBytes } from "../format-bytes.ts";
import { budgetKeys, type Store } from "./keys.ts";
import { fromStore } from "./redis.ts";
import { DEFAULT_MEMORY_BYTES, sharesOf } from "./shares.ts";

/** About what Redis spends on a key besides its value. */
export const KEY_OVERHEAD_BYTES = 256;

const usageSchema = z.object({
  /** What bundles may take. */
  limit: z.number(),
  /** What they take, with the uploads that are under way. */
  stored: z.number(),
  /** The part of `stored` that nothing needs, and that makes way for a push. */
  garbage: z.number(),
  /** The counter of reserved bytes when the count began. What it has gained since is not in `stored`. */
  reserved: z.number(),
  /** What takes the most room, largest first. A part that several have counts for each. */
  holders: z.array(z.object({ name: z.string(), bytes: z.number() })),
  results: z.object({ limit: z.number(), records: z.number(), transcripts: z.number() }),
});

export const holdSchema = z.object({
  manifestDigest: digestSchema,
  /** The bytes that are reserved for each part that is still being uploaded, by its hash. */
  incoming: z.record(digestSchema, z.number()),
});

export const roomRequestSchema = z.object({ id: z.uuid(), bytes: z.number() });

export type Usage = z.infer<typeof usageSchema>;
export type Hold = z.infer<typeof holdSchema>;
export type RoomRequest = z.infer<typeof roomRequestSchema>;

export interface Room {
  /** Absent until the operator has counted. */
  usage: Usage | undefined;
  limit: number;
  /** The operator's last count, and all that pushes have reserved since. */
  used: number;
  /** The counter of reserved bytes now. */
  reserved: number;
}

export async function readRoom(store: Store): Promise<Room> {
  const { redis } = store;
  const keys = budgetKeys(store);
  const [json, counter] = await fromStore(
    Promise.all([redis.get(keys.usage), redis.get(keys.reserved)]),
  );
  const usage = parseStored(usageSchema, json);
  const reserved = Number(counter) || 0;
  return {
    usage,
    limit: usage?.limit ?? sharesOf(DEFAULT_MEMORY_BYTES).bundles,
    used: (usage?.stored ?? 0) + Math.max(0, reserved - (usage?.reserved ?? 0)),
    reserved,
  };
}

/** A value that is damaged counts as absent, so that its next writer repairs it. */
export function parseStored<T>(schema: z.ZodType<T>, json: string | null): T | undefined {
  try {
    return schema.parse(JSON.parse(json ?? ""));
  } catch {
    return undefined;
  }
}

/** One indented line for each of what takes the most room. */
export function listHolders(usage: Usage | undefined): string {
  return (usage?.holders ?? [])
    .map(({ name, bytes }) => `\n  ${formatBytes(bytes)}: ${name}`)
    .join("");
}
