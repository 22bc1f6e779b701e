import { demandChannel } from "../../core/store/demand.ts";
import { budgetKeys, lossChannel, pushChannel, type Store } from "../../core/store/keys.ts";
import { parseStored, type RoomRequest, roomRequestSchema } from "../../core/store/usage.ts";

export interface StoreListener {
  onPush(digest: string): void;
  onRoomRequest(request: RoomRequest): void;
  onLoss(digest: string): void;
  /** A leaf has begun to wait for a pod of the pool. */
  onDemand?(pool: string): void;
  /** Redis may have come back empty, and pushes were not heard while it was away. */
  onReconnect(): void;
  onError(error: unknown): void;
}

/**
 * Reports what happens to the store, and gives the function that stops it. It subscribes on a
 * connection of its own: Redis closes a subscriber's connection once 32 MB of replies wait on it,
 * which the read of one large part is enough for.
 */
export function listenToStore(store: Store, listener: StoreListener): () => void {
  const subscriber = store.redis.duplicate();
  store.redis.on("error", listener.onError).on("ready", listener.onReconnect);
  subscriber.on("error", listener.onError);
  subscriber.on("message", (channel, message) => {
    if (channel === pushChannel(store)) return listener.onPush(message);
    if (channel === lossChannel(store)) return listener.onLoss(message);
    if (channel === demandChannel(store)) return listener.onDemand?.(message);
    const request = parseStored(roomRequestSchema, message);
    if (request) listener.onRoomRequest(request);
  });
  subscriber.on("ready", () => {
    void subscriber
      .subscribe(
        pushChannel(store),
        lossChannel(store),
        demandChannel(store),
        budgetKeys(store).requests,
      )
      .then(listener.onReconnect, listener.onError);
  });
  return () => subscriber.disconnect();
}
