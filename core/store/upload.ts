import pLimit from "p-limit";
import pMap from "p-map";
import { type Compressed, compressPart, SMALL_PART_BYTES } from "../bundle/compress.ts";
import { MiB } from "../bundle/limits.ts";
import type { Bundle, Part } from "../bundle/pack.ts";
import {
  holdKey,
  indexKey,
  KEY_LIFETIME_SECONDS,
  partKey,
  pushChannel,
  type Store,
} from "./keys.ts";
import { fromStore } from "./redis.ts";
import { askForRoom, lockBudget, noRoom, unlockBudget } from "./reserve.ts";
import { setPieces } from "./set-pieces.ts";
import { type Hold, KEY_OVERHEAD_BYTES } from "./usage.ts";

export interface Upload {
  /** The names of the parts that the store lacked. */
  parts: string[];
  bytes: number;
}

export interface UploadOptions {
  /** The resource comes later, by other means, so the bundle must not make way for another. */
  awaitsResource?: boolean;
  /**
   * Nothing else needs the connection meanwhile. A part that stays large when compressed is then not
   * held in memory: it is compressed once to find its length, and again as it is sent.
   */
  mayStream?: boolean;
}

const PARTS_AT_ONCE = 16;
const LARGE_PARTS_AT_ONCE = 2;
const MAX_HELD_BYTES = 24 * MiB;
/** Long enough to upload a bundle and apply its resource. */
const HOLD_SECONDS = 15 * 60;
/** Another push may take the room that was made for this one. */
const REQUESTS_FOR_ROOM = 3;

/** Reserves room, sends the parts that the store lacks, then the index, then wakes the operator. */
export async function uploadBundle(
  store: Store,
  bundle: Bundle,
  { awaitsResource, mayStream }: UploadOptions = {},
): Promise<Upload> {
  const { redis } = store;
  const [manifest] = bundle.parts;
  let sentBytes = 0;
  const send = (part: Part, gzipped: Compressed) => {
    sentBytes += gzipped.length;
    return fromStore(setPieces(redis, partKey(store, part.hash), gzipped, KEY_LIFETIME_SECONDS));
  };
  const set = (key: string, value: string, seconds = KEY_LIFETIME_SECONDS) =>
    fromStore(redis.set(key, value, "EX", seconds));
  const hold = (incoming: Hold["incoming"], seconds: number) => {
    const value: Hold = { manifestDigest: manifest.hash, incoming };
    return set(holdKey(store, bundle.digest), JSON.stringify(value), seconds);
  };

  const [{ room, missing, incoming, bytes }, gzippedManifest] = await Promise.all([
    lockWithRoom(store, bundle),
    compressPart(manifest),
  ]);
  // In this order. Once the lock is free, the hold and the manifest tell the operator which of the
  // stored parts this push counts on.
  const sending = Promise.all([
    hold(incoming, HOLD_SECONDS),
    missing.includes(manifest) && send(manifest, gzippedManifest),
    unlockBudget(store, room, bytes),
    forEachPart(
      missing.filter((part) => part !== manifest),
      async (part) => send(part, await compressPart(part, mayStream ? MAX_HELD_BYTES : undefined)),
    ),
  ]);
  // With nothing to send, the index need not wait for a round trip.
  if (missing.length > 0) await sending;
  await Promise.all([
    sending,
    set(indexKey(store, bundle.digest), manifest.hash),
    hold({}, awaitsResource ? KEY_LIFETIME_SECONDS : HOLD_SECONDS),
    fromStore(redis.publish(pushChannel(store), bundle.digest)),
  ]);
  return { parts: missing.map((part) => part.name), bytes: sentBytes };
}

/** Returns with the budget's lock held, once the parts that the store lacks are sure to fit. */
async function lockWithRoom(store: Store, bundle: Bundle) {
  const keys = bundle.parts.map((part) => partKey(store, part.hash));
  const exactSizes = new Map<Part, number>();
  // Gzip adds at most this to data that does not compress.
  const sizeOf = (part: Part) => exactSizes.get(part) ?? Math.ceil(part.size * 1.001) + 32;
  for (let requests = 0; ; ) {
    const [room, held] = await lockBudget(store, () => renew(store, keys));
    const missing = bundle.parts.filter((_, index) => !held[index]);
    const incoming = Object.fromEntries(missing.map((part) => [part.hash, sizeOf(part)]));
    // The index and the hold are keys too.
    const bytes = sum(missing.map(sizeOf)) + (missing.length + 2) * KEY_OVERHEAD_BYTES;
    if (missing.length === 0 || room.used + bytes <= room.limit) {
      return { room, missing, incoming, bytes };
    }
    await unlockBudget(store, room, 0);

    if (missing.some((part) => !exactSizes.has(part))) {
      await forEachPart(missing, async (part) =>
        exactSizes.set(part, (await compressPart(part, 0)).length),
      );
      continue;
    }
    if (requests++ === REQUESTS_FOR_ROOM) throw noRoom(bytes, room, true);
    // An earlier try of this push that was cut short must not count against it.
    await fromStore(store.redis.expire(holdKey(store, bundle.digest), 0));
    if (!(await askForRoom(store, bytes))) throw noRoom(bytes, room, false);
  }
}

/** Gives keys their full lifetime again, and says which of them exist. */
export async function renew({ redis }: Store, keys: string[]): Promise<boolean[]> {
  const pipeline = redis.pipeline(keys.map((key) => ["expire", key, KEY_LIFETIME_SECONDS]));
  const replies = (await fromStore(pipeline.exec())) ?? [];
  const failure = replies.find(([error]) => error)?.[0];
  if (failure) await fromStore(Promise.reject(failure));
  return replies.map(([, existed]) => existed === 1);
}

function forEachPart(parts: Part[], work: (part: Part) => Promise<unknown>): Promise<unknown> {
  const large = pLimit(LARGE_PARTS_AT_ONCE);
  const inTurn = (part: Part) => (part.size > SMALL_PART_BYTES ? large(work, part) : work(part));
  // After a failure, the parts that wait for their turn are not started.
  return pMap(parts, inTurn, { concurrency: PARTS_AT_ONCE }).finally(() => large.clearQueue());
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
