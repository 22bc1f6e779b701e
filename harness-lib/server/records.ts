import pMap, { pMapSkip } from "p-map";
import { PromoteError } from "../../core/error.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import {
  type EventBody,
  hasEnded,
  type LeafEvent,
  type LeafResult,
  type LeafSummary,
} from "../../core/leaf/result.ts";
import type { Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";
import { NO_ROOM, resultsFull } from "../../core/store/results-budget.ts";
import { runScript } from "../../core/store/script.ts";
import type { LeafRecord, OpenLeaf } from "./leaf-record.ts";
import { ledgerDays, ledgerEntry } from "./ledger/entry.ts";
import { lineEntry } from "./line/structure.ts";
import * as scripts from "./record-scripts.ts";
import { DEFAULT_MAX_WAITING } from "./settings.ts";

interface Change {
  /** Whom the leaf must belong to, with null for nobody. Absent, it may belong to anyone. */
  owner?: string | null;
  set?: Partial<LeafRecord>;
  event?: EventBody;
  /** Counts an owner's changes, so that one that is sent again after a lost answer applies once. */
  number?: number;
}

const PAGE = 500;
const NEWS_MS = 300_000;

/** Every leaf's state, result and transcript. */
export class Records {
  /** Carries the sessionId of each change. */
  readonly channel: string;
  /** Carries that of each leaf that has ended, or has been asked to. */
  readonly stoppingChannel: string;
  readonly #redis: Store["redis"];
  readonly #base: string;
  readonly #keepSeconds: number;
  readonly #announce: boolean;

  /** With `announce`, each leaf's end goes to the webhook's outbox. */
  constructor({ redis, prefix }: Store, keepSeconds: number, { announce = false } = {}) {
    this.#announce = announce;
    this.#redis = redis;
    this.#base = `${prefix}:leaf:v1`;
    this.#keepSeconds = keepSeconds;
    this.channel = `${this.#base}:changed`;
    this.stoppingChannel = `${this.#base}:stopping`;
  }

  /** Puts the leaf in the line, or gives false if its id is taken. Throws if there is no room. */
  create(record: LeafRecord, maxWaiting = DEFAULT_MAX_WAITING): Promise<boolean> {
    const { sessionId, pool, configRef } = record.summary;
    const open = JSON.stringify({ pool, configRef });
    return this.#run(
      scripts.CREATE,
      sessionId,
      this.#entry(record.summary),
      open,
      Date.now(),
      lineEntry(record.summary, record.attachments),
      maxWaiting,
      ...fieldsOf(record),
    );
  }

  /**
   * Gives false, and does nothing, if the leaf has ended or has another owner. Setting `starts`
   * to 1 throws if the results' budget has no room for what the leaf would add.
   */
  change(sessionId: string, change: Change): Promise<boolean> {
    return this.#change(sessionId, change, "");
  }

  end(
    summary: LeafSummary,
    output: LeafRecord["output"],
    owner: string | null,
    files: Pick<LeafRecord, "outputFiles" | "kept" | "notKept"> = {},
  ): Promise<boolean> {
    const given = Object.fromEntries(Object.entries(files).filter(([, value]) => value));
    const set = { summary: { ...summary, endedAt: new Date().toISOString() }, output, ...given };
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

  /** Absent once the transcript has been dropped, and for a leaf that 0.2.0 ended. */
  async envelope(sessionId: string): Promise<LeafEnvelope | undefined> {
    const { envelope } = await this.read(sessionId, "envelope");
    if (envelope) return envelope;
    const json = await fromStore(this.#redis.get(`${this.#base}:envelope:${sessionId}`));
    return json === null ? undefined : JSON.parse(json);
  }

  /** What a follow-up of an ended leaf starts from. It lasts as long as the transcript. */
  async kept(sessionId: string): Promise<string | undefined> {
    const json = await fromStore(this.#redis.get(`${this.#base}:kept:${sessionId}`));
    return json === null ? undefined : JSON.parse(json);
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

  /** Those of the leaves that exist, in the same order. */
  async summariesOf(sessionIds: string[]): Promise<LeafSummary[]> {
    const read = async (id: string) => (await this.read(id, "summary")).summary ?? pMapSkip;
    return pMap(sessionIds, read, { concurrency: PAGE });
  }

  /** Newest first. */
  async *summaries({ onlyOpen = false } = {}): AsyncGenerator<LeafSummary> {
    const [index, open] = [`${this.#base}:index`, `${this.#base}:open`];
    // A leaf that is submitted meanwhile moves the others down, onto the next page.
    const seen = new Set<string>();
    let wanted: number | undefined;
    for (let start = 0; seen.size !== wanted; start += PAGE) {
      const ids = await fromStore(this.#redis.zrevrange(index, start, start + PAGE - 1));
      if (ids.length === 0) return;
      if (onlyOpen) wanted ??= await fromStore(this.#redis.hlen(open));
      const isWanted = onlyOpen ? await fromStore(this.#redis.hmget(open, ...ids)) : ids;
      const fresh = ids.filter((id, at) => isWanted[at] && !seen.has(id));
      for (const id of fresh) seen.add(id);
      yield* await this.summariesOf(fresh);
      if (ids.length < PAGE) return;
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
    await Promise.all((await fromStore(old)).map((id) => this.#run(scripts.FORGET_IF_EXPIRED, id)));
    await this.#mendSizes();
    await this.#fileEnded();
    await this.#run(scripts.TRIM_LEDGER, "", "", ledgerDays(this.#keepSeconds));
  }

  /** A replica of 0.2.0 ends leaves without a word to the ledger. */
  async #fileEnded(): Promise<void> {
    const unfiled = `${this.#base}:ledger:unfiled`;
    const [waiting, open] = await fromStore(
      Promise.all([this.#redis.scard(unfiled), this.#redis.hlen(`${this.#base}:open`)]),
    );
    if (waiting === 0 || waiting === open) return;
    const stillOpen = new Map(await this.open());
    for (const id of await fromStore(this.#redis.smembers(unfiled))) {
      if (stillOpen.has(id)) continue;
      const { summary } = await this.read(id, "summary");
      if (!summary || !hasEnded(summary)) continue;
      // An upgrade must not flood the webhook with the leaves of the day before.
      const isNews = Date.now() - Date.parse(summary.endedAt ?? "") < NEWS_MS;
      await this.#run(scripts.FILE, id, this.#entry(summary, this.#announce && isNews));
    }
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
    for (const id of known) if (!indexed.has(id)) await this.#run(scripts.FORGET_IF_EXPIRED, id);
    for (const id of indexed) if (!known.has(id)) await this.#run(scripts.COUNT, id);
  }

  #change(sessionId: string, { owner, set = {}, event, number }: Change, keep: number | "") {
    const line = event ? JSON.stringify({ at: new Date().toISOString(), ...event }) : "";
    // The script looks for `writes` in the first field.
    const fields = fieldsOf(number === undefined ? set : { writes: number, ...set });
    const entry = set.summary ? this.#entry(set.summary) : "";
    const args = [JSON.stringify(owner) ?? "", line, keep, ...fields];
    return this.#run(scripts.CHANGE, sessionId, entry, ...args);
  }

  #entry(summary: LeafSummary, announce = this.#announce): string {
    return ledgerEntry(summary, ledgerDays(this.#keepSeconds), announce);
  }

  async #run(
    script: string,
    sessionId: string,
    entry = "",
    ...args: (string | number)[]
  ): Promise<boolean> {
    const names = [`record:${sessionId}`, `events:${sessionId}`, "open", "index"];
    const keys = [...names.map((name) => `${this.#base}:${name}`), this.#base];
    const reply = await runScript(
      this.#redis,
      script,
      keys,
      sessionId,
      this.channel,
      entry,
      ...args,
    );
    if (reply === scripts.LINE_FULL) {
      throw new PromoteError("line_full", "The pool's line is full, so the leaf was not accepted.");
    }
    if (reply === NO_ROOM) throw resultsFull();
    return reply === 1;
  }
}

function fieldsOf(record: Partial<LeafRecord>): string[] {
  return Object.entries(record).flatMap(([field, value]) => [field, JSON.stringify(value ?? null)]);
}
