import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { PromoteError } from "../error.ts";
import { formatBytes } from "../format-bytes.ts";
import { budgetKeys, KEY_LIFETIME_SECONDS, type Store } from "./keys.ts";
import { fromStore } from "./redis.ts";
import { listHolders, type Room, type RoomRequest, readRoom } from "./usage.ts";

/**
 * A push's side of the bundles' budget. The operator counts what is stored now and then, and each
 * push adds to a counter what it is about to send. So the budget holds between counts, and while
 * the operator is away. A pusher's Redis user may only GET, SET, EXPIRE and PUBLISH, so a lock makes
 * the check and the addition one step. The operator drops nothing while that lock is held.
 */

/** A push holds the lock for one round trip. This bounds the wait for one that died. */
const LOCK_MS = 10_000;
/** A standby needs up to 17 s to take over from a leader that was killed. */
const OPERATOR_WAIT_MS = 25_000;

/** A push has no option for the history limit, and would be refused before it could apply one. */
const HOW_TO_MAKE_ROOM = [
  "A new revision must fit beside the earlier ones. Keep fewer of those with",
  `\`kubectl patch pb NAME --type merge -p '{"spec":{"revisionHistoryLimit":1}}'\`,`,
  "delete a resource, or raise the chart value redis.maxmemory with the pod's memory limit.",
].join(" ");

/** Takes the lock, and reads the room and what `survey` reads, all in one round trip. */
export async function lockBudget<T>(store: Store, survey: () => Promise<T>): Promise<[Room, T]> {
  for (;;) {
    const [taken, ...found] = await Promise.all([
      fromStore(store.redis.set(budgetKeys(store).lock, "push", "PX", LOCK_MS, "NX")),
      readRoom(store),
      survey(),
    ]);
    if (taken) return found;
    await sleep(10 + Math.random() * 40);
  }
}

/** Reserves `bytes` of the room that `lockBudget` gave, and lets go of the lock. */
export function unlockBudget(store: Store, room: Room, bytes: number): Promise<unknown> {
  const { redis } = store;
  const { reserved, lock } = budgetKeys(store);
  return fromStore(
    Promise.all([
      redis.set(reserved, room.reserved + bytes, "EX", KEY_LIFETIME_SECONDS),
      redis.expire(lock, 0),
    ]),
  );
}

/** Has the operator count again, and drop what nothing needs. Says whether it answered. */
export async function askForRoom(store: Store, bytes: number): Promise<boolean> {
  const { redis } = store;
  const { requests, answer } = budgetKeys(store);
  const request: RoomRequest = { id: randomUUID(), bytes };
  const deadline = Date.now() + OPERATOR_WAIT_MS;
  for (let polls = 0; Date.now() < deadline; polls++) {
    // Nobody hears a request while the operator's replicas hand over.
    if (polls % 40 === 0) await fromStore(redis.publish(requests, JSON.stringify(request)));
    await sleep(50);
    if (await fromStore(redis.get(answer(request.id)))) return true;
  }
  return false;
}

export function noRoom(bytes: number, room: Room, operatorAnswered: boolean): PromoteError {
  const taken = `bundles already take ${formatBytes(room.used)} of their ${formatBytes(room.limit)}`;
  const message = `The push needs ${formatBytes(bytes)} in Redis, where ${taken}.${listHolders(room.usage)}`;
  if (operatorAnswered) return new PromoteError("store_full", message, { hint: HOW_TO_MAKE_ROOM });
  return new PromoteError("operator_silent", `${message}\nThe operator did not make room.`);
}
