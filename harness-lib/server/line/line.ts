import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pMap from "p-map";
import type { LeafSummary } from "../../../core/leaf/result.ts";
import type { Revision } from "../../../core/resource/schema.ts";
import type { Store } from "../../../core/store/keys.ts";
import { fromStore } from "../../../core/store/redis.ts";
import { Clock } from "../../pool/clock.ts";
import type { OpenLeaf } from "../leaf-record.ts";
import * as scripts from "./scripts.ts";
import { lineEntry } from "./structure.ts";

const EARLY_MS = 10;
const COMMANDS_AT_ONCE = 200;

/** A replica's word that it is looking for a place for the next leaf. */
export interface Call {
  id: string;
  pool: string;
  lane: string;
  tenant: string;
  revision?: Revision;
  repoUrl?: string;
}

/** Why no leaf was called. With `nobody`, those that wait are all called or passed over. */
export type NoCall = "empty" | "nobody" | "results_full" | "door_taken";

/** A leaf that has left the line, and belongs to `owner`. */
export interface Taken {
  sessionId: string;
  owner: string;
  /** By Redis's clock, so that the times of all replicas show the order. */
  at: number;
}

/** The lines of all pools, which structure.ts explains. A leaf joins as its record is created. */
export class Line {
  readonly #redis: Store["redis"];
  readonly #base: string;
  readonly #clock: Clock;
  readonly #holdMs: number;
  readonly #caller = randomUUID();
  #reconciling?: Promise<void>;

  constructor(store: Store, holdMs: number) {
    this.#redis = store.redis;
    this.#base = `${store.prefix}:leaf:v1`;
    this.#clock = new Clock(store, holdMs);
    this.#holdMs = holdMs;
  }

  /** Calls the next leaf that is of none of these tenants, and keeps the door until `leaveDoor`. */
  async call(pool: string, passedOver: string[] = []): Promise<Call | NoCall> {
    const id = randomUUID();
    const tenants = JSON.stringify(Object.fromEntries(passedOver.map((tenant) => [tenant, true])));
    for (;;) {
      const reply = await this.#run(scripts.CALL, pool, this.#caller, id, tenants);
      if (Array.isArray(reply)) {
        const [lane, tenant, revision, summary] = reply;
        const { repoUrl } = JSON.parse(summary) ?? {};
        return { id, pool, lane, tenant, revision: JSON.parse(revision) ?? undefined, repoUrl };
      }
      if (reply !== "incomplete") return reply as NoCall;
      await this.reconcile();
    }
  }

  async leaveDoor(pool: string): Promise<void> {
    await this.#run(scripts.LEAVE_DOOR, pool, this.#caller);
  }

  /** For a call that found no place. */
  async withdraw({ pool, id }: Call): Promise<void> {
    await fromStore(this.#redis.hdel(`${this.#base}:line:calls:${pool}`, id));
  }

  /** Gives nothing if the leaves that the call was for have all been cancelled meanwhile. */
  async take({ pool, id, lane, tenant }: Call): Promise<Taken | undefined> {
    const owner = randomUUID();
    const args = [pool, id, lane, tenant, JSON.stringify(owner), this.#holdMs];
    for (;;) {
      const reply = await this.#run(scripts.TAKE, ...args);
      if (Array.isArray(reply)) return { sessionId: reply[0], owner, at: reply[1] };
      if (reply !== "early") return undefined;
      await sleep(EARLY_MS);
    }
  }

  /** Of the first leaves in the line, gives those that have not had this message, once. */
  async markTold(pool: string, message: string, count: number): Promise<string[]> {
    return (await this.#run(scripts.MARK_TOLD, pool, JSON.stringify(message), count)) as string[];
  }

  /** Gives each leaf that waits its `place`. */
  async addPlaces(leaves: LeafSummary[]): Promise<void> {
    const queued = leaves.filter(({ status }) => status === "queued");
    for (const [pool, group] of Map.groupBy(queued, ({ pool }) => pool)) {
      const ids = group.map(({ sessionId }) => sessionId);
      const places = (await this.#run(scripts.PLACES, pool, ...ids)) as number[];
      for (const [at, leaf] of group.entries()) leaf.place = places[at] || undefined;
    }
  }

  /** The open leaves that have left the line. */
  async out(): Promise<string[]> {
    const pools = await fromStore(this.#redis.smembers(`${this.#base}:line:pools`));
    const keys = pools.map((pool) => `${this.#base}:line:out:${pool}`);
    return keys.length > 0 ? fromStore(this.#redis.sunion(keys)) : [];
  }

  /** Takes in the leaves that a replica of 0.2.0 has accepted, and drops those that it has ended. */
  reconcile(): Promise<void> {
    this.#reconciling ??= this.#reconcile().finally(() => {
      this.#reconciling = undefined;
    });
    return this.#reconciling;
  }

  async #reconcile(): Promise<void> {
    if (await this.#run(scripts.IS_COMPLETE)) return;
    const known = new Set(await fromStore(this.#redis.hkeys(`${this.#base}:line:leaves`)));
    const open = new Map(
      Object.entries(await fromStore(this.#redis.hgetall(`${this.#base}:open`))),
    );
    // The ended ones go first. While they are counted, the line could seem complete.
    const ended = [...known].filter((id) => !open.has(id)).map((id) => [id]);
    const accepted = [...open]
      .filter(([id]) => !known.has(id))
      .map(([id, json]) => [id, lineEntry({ sessionId: id, ...(JSON.parse(json) as OpenLeaf) })]);
    await pMap([...ended, ...accepted], (args) => this.#run(scripts.RECONCILE, ...args), {
      concurrency: COMMANDS_AT_ONCE,
    });
  }

  #run(script: string, ...args: (string | number)[]): Promise<unknown> {
    return this.#clock.run(script, [this.#base], ...args);
  }
}
