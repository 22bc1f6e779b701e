import { PromoteError } from "../../core/error.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import type { EventBody, LeafEvent, LeafResult, LeafSummary } from "../../core/leaf/result.ts";
import type { Revision } from "../../core/resource/schema.ts";
import type { Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";
import {
  ACCEPT_BELOW,
  BUDGET_FUNCTIONS,
  NO_ROOM,
  resultsFull,
} from "../../core/store/results-budget.ts";
import type { LeaseRef } from "../pool/lease.ts";

/** A leaf in Redis: a hash with each of these fields as JSON. */
export interface LeafRecord {
  envelope: LeafEnvelope;
  /** The hash of the envelope. */
  fingerprint: string;
  revision?: Revision;
  summary: LeafSummary;
  output: Pick<LeafResult, "text" | "findings" | "patch" | "partialPatch" | "otherWork" | "grade">;
  /** The attempt that may write. A newer one takes this over, which fences the older one out. */
  owner?: string;
  /** The number of the owner's last change. */
  writes?: number;
  /** How many attempts have had a sandbox. */
  starts?: number;
  lease?: LeaseRef;
  /** It has run something in the sandbox, and must not be started again. */
  began?: boolean;
  /** It was asked to stop, for this reason. */
  stop?: "cancelled" | "config_revoked";
}

export interface OpenLeaf {
  pool: string;
  configRef?: string;
}

interface Change {
  /** Whom the leaf must belong to, with null for nobody. Absent, it may belong to anyone. */
  owner?: string | null;
  set?: Partial<LeafRecord>;
  event?: EventBody;
  /** Counts an owner's changes, so that one that is sent again after a lost answer applies once. */
  number?: number;
}

const KEYS = `
local record, events, open, index, base = unpack(KEYS)
local id, channel = ARGV[1], ARGV[2]
${BUDGET_FUNCTIONS}
-- If no leaf has ended, no result will ever expire, and waiting would make no room.
local function mayStart()
  return total('records') < limit() or redis.call('ZCARD', index) <= redis.call('HLEN', open)
end`;

const CREATE = `${KEYS}
if redis.call('EXISTS', record) == 1 then return 0 end
if total('records') >= limit() * ${ACCEPT_BELOW} then return ${NO_ROOM} end
redis.call('HSET', record, unpack(ARGV, 5))
forget(id)
countRecord(id)
makeRoom(0)
redis.call('HSET', open, id, ARGV[3])
redis.call('ZADD', index, ARGV[4], id)
return 1`;

// A leaf ends by leaving `open`, after which nothing can change it: it has exactly one result.
const CHANGE = `${KEYS}
local owner, event, keep = ARGV[3], ARGV[4], ARGV[5]
if redis.call('HEXISTS', open, id) == 0 then return 0 end
if owner ~= '' and (redis.call('HGET', record, 'owner') or 'null') ~= owner then return 0 end
if ARGV[6] == 'writes' and tonumber(ARGV[7]) <= tonumber(redis.call('HGET', record, 'writes') or 0) then return 1 end
for at = 6, #ARGV, 2 do
  if ARGV[at] == 'starts' and ARGV[at + 1] == '1' and not mayStart() then return ${NO_ROOM} end
end
if #ARGV > 5 then
  redis.call('HSET', record, unpack(ARGV, 6))
  if keep ~= '' then redis.call('HDEL', record, 'envelope') end
  countRecord(id)
end
if event ~= '' then appendEvent(id, event, keep ~= '') end
if keep ~= '' then
  redis.call('HDEL', open, id)
  redis.call('EXPIRE', record, keep)
  redis.call('EXPIRE', events, keep)
end
if #ARGV > 5 or event ~= '' then redis.call('PUBLISH', channel, id) end
return 1`;

const FORGET_IF_EXPIRED = `${KEYS}
if redis.call('EXISTS', record) == 1 then return 0 end
redis.call('ZREM', index, id)
forget(id)
return 1`;

const COUNT = `${KEYS}
countRecord(id)
local bytes = 0
for _, event in ipairs(redis.call('LRANGE', events, 0, -1)) do bytes = bytes + #event end
setSize('transcripts', id, bytes)
if redis.call('HEXISTS', open, id) == 0 then redis.call('ZADD', droppable, 0, id) end
makeRoom(0)
return 1`;

const PAGE = 500;

/** Every leaf's state, result and transcript. */
export class Records {
  /** Carries the sessionId of each change. */
  readonly channel: string;
  readonly #redis: Store["redis"];
  readonly #base: string;
  readonly #keepSeconds: number;

  constructor({ redis, prefix }: Store, keepSeconds: number) {
    this.#redis = redis;
    this.#base = `${prefix}:leaf:v1`;
    this.#keepSeconds = keepSeconds;
    this.channel = `${this.#base}:changed`;
  }

  /** Gives false if the sessionId is taken. Throws if the results' budget has no room. */
  create(record: LeafRecord): Promise<boolean> {
    const { sessionId, pool, configRef } = record.summary;
    const open = JSON.stringify({ pool, configRef });
    return this.#run(CREATE, sessionId, open, Date.now(), ...fieldsOf(record));
  }

  /**
   * Gives false, and does nothing, if the leaf has ended or has another owner. Setting `starts`
   * to 1 throws if the results' budget has no room for what the leaf would add.
   */
  change(sessionId: string, change: Change): Promise<boolean> {
    return this.#change(sessionId, change, "");
  }

  /** Whether the results' budget has room for the leaf to start. */
  mayStart(sessionId: string): Promise<boolean> {
    return this.#run(`${KEYS} return mayStart()`, sessionId);
  }

  end(summary: LeafSummary, output: LeafRecord["output"], owner: string | null): Promise<boolean> {
    const set = { summary: { ...summary, endedAt: new Date().toISOString() }, output };
    const event = { type: "ended", status: summary.status } as const;
    return this.#change(summary.sessionId, { owner, set, event }, this.#keepSeconds);
  }

  /** The fields of a leaf that does not exist are all absent, as is the envelope of one that has ended. */
  async read<Field extends keyof LeafRecord>(
    sessionId: string,
    ...fields: Field[]
  ): Promise<Partial<Pick<LeafRecord, Field>>> {
    const values = await fromStore(
      this.#redis.hmget(`${this.#base}:record:${sessionId}`, ...fields),
    );
    return Object.fromEntries(
      fields.map((field, at) => [field, JSON.parse(values[at] ?? "null") ?? undefined]),
    ) as Partial<LeafRecord>;
  }

  async result(sessionId: string): Promise<LeafResult> {
    const { summary, output } = await this.read(sessionId, "summary", "output");
    if (summary && output) return { ...summary, ...output };
    throw new PromoteError("leaf_not_found", `There is no leaf "${sessionId}".`);
  }

  async events(sessionId: string, after: number): Promise<LeafEvent[]> {
    const lines = await fromStore(
      this.#redis.lrange(`${this.#base}:events:${sessionId}`, after, -1),
    );
    return lines.map((line, at) => ({ id: after + at + 1, ...JSON.parse(line) }));
  }

  /** The leaves that are queued or running. */
  async open(): Promise<[sessionId: string, leaf: OpenLeaf][]> {
    const leaves = await fromStore(this.#redis.hgetall(`${this.#base}:open`));
    return Object.entries(leaves).map(([sessionId, json]) => [sessionId, JSON.parse(json)]);
  }

  /** Newest first. */
  async *summaries(): AsyncGenerator<LeafSummary> {
    const ids = await fromStore(this.#redis.zrevrange(`${this.#base}:index`, 0, -1));
    for (let start = 0; start < ids.length; start += PAGE) {
      const page = ids.slice(start, start + PAGE).map((id) => this.read(id, "summary"));
      for (const { summary } of await Promise.all(page)) if (summary) yield summary;
    }
  }

  /** Drops from the index and the budget the leaves whose records have expired. */
  async prune(): Promise<void> {
    const index = `${this.#base}:index`;
    const old = this.#redis.zrangebyscore(
      index,
      0,
      Date.now() - this.#keepSeconds * 1000,
      "LIMIT",
      0,
      10 * PAGE,
    );
    await Promise.all((await fromStore(old)).map((id) => this.#run(FORGET_IF_EXPIRED, id)));
    await this.#mendSizes();
  }

  /** A replica of 0.2.0 adds records and drops them without a word to the budget. */
  async #mendSizes(): Promise<void> {
    const [index, sizes] = [`${this.#base}:index`, `${this.#base}:sizes:records`];
    const [listed, sized] = await fromStore(
      Promise.all([this.#redis.zcard(index), this.#redis.hlen(sizes)]),
    );
    if (listed === sized) return;
    const known = new Set(await fromStore(this.#redis.hkeys(sizes)));
    const indexed = new Set(await fromStore(this.#redis.zrangebyscore(index, "-inf", "+inf")));
    for (const id of known) if (!indexed.has(id)) await this.#run(FORGET_IF_EXPIRED, id);
    for (const id of indexed) if (!known.has(id)) await this.#run(COUNT, id);
  }

  #change(sessionId: string, { owner, set = {}, event, number }: Change, keep: number | "") {
    const line = event ? JSON.stringify({ at: new Date().toISOString(), ...event }) : "";
    // The script looks for `writes` in the first field.
    const fields = fieldsOf(number === undefined ? set : { writes: number, ...set });
    return this.#run(CHANGE, sessionId, JSON.stringify(owner) ?? "", line, keep, ...fields);
  }

  async #run(script: string, sessionId: string, ...args: (string | number)[]): Promise<boolean> {
    const names = [`record:${sessionId}`, `events:${sessionId}`, "open", "index"];
    const keys = [...names.map((name) => `${this.#base}:${name}`), this.#base];
    const reply = await fromStore(
      this.#redis.eval(script, keys.length, ...keys, sessionId, this.channel, ...args),
    );
    if (reply === NO_ROOM) throw resultsFull();
    return reply === 1;
  }
}

function fieldsOf(record: Partial<LeafRecord>): string[] {
  return Object.entries(record).flatMap(([field, value]) => [field, JSON.stringify(value ?? null)]);
}
