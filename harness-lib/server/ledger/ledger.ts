import type { LeafSummary } from "../../../core/leaf/result.ts";
import {
  DAY_MS,
  dayOf,
  type UsageQuery,
  type UsageReport,
} from "../../../core/leaf/usage-report.ts";
import type { Store } from "../../../core/store/keys.ts";
import { fromStore } from "../../../core/store/redis.ts";
import { addCounts, type Counts, parseCounts, totalsOf } from "./counts.ts";

const PAGE = 1000;

/** In one script, so that a day's rows and its total are of the same moment. */
const READ_DAY = `
return {redis.call('HGET', KEYS[1], 'total') or '', redis.call('HGETALL', KEYS[2])}`;

/** Reads what entry.ts writes. */
export class Ledger {
  readonly #redis: Store["redis"];
  readonly #key: string;
  readonly #keepDays: number;

  constructor({ redis, prefix }: Store, keepDays: number) {
    this.#redis = redis;
    this.#key = `${prefix}:leaf:v1:ledger`;
    this.#keepDays = keepDays;
  }

  /** Notes when the ledger began. It begins again in a Redis that has lost its data. */
  async open(): Promise<void> {
    await fromStore(this.#redis.hsetnx(this.#key, "since", new Date().toISOString()));
  }

  async report({ by, label, since, until = dayOf(Date.now()) }: UsageQuery): Promise<UsageReport> {
    const oldest = Date.parse(dayOf(Date.now())) - this.#keepDays * DAY_MS;
    const last = Math.min(Date.parse(until), Date.now());
    const days: UsageReport["days"] = [];
    const fields = new Map<string, Counts>();
    let sum: Counts = [];
    for (let ms = Math.max(Date.parse(since), oldest); ms <= last; ms += DAY_MS) {
      const day = dayOf(ms);
      const counts = await this.#addDay(day, by, fields);
      days.push({ day, ...totalsOf(counts) });
      sum = addCounts(sum, counts);
    }
    const rows = [...(label ? valuesOf(label, fields, sum) : fields)]
      .map(([field, counts]) => ({ ...nameOf(field), ...totalsOf(counts) }))
      .sort((a, b) => b.costUsd - a.costUsd || b.turns - a.turns || a.name.localeCompare(b.name));
    const total = totalsOf(sum);
    await this.open();
    const began = (await fromStore(this.#redis.hget(this.#key, "since"))) ?? "";
    const gaps = [
      Date.parse(since) < oldest && `Days before ${dayOf(oldest)} are no longer kept.`,
      Date.parse(began) > Math.max(Date.parse(since), oldest) &&
        `The record began at ${began.slice(0, 16).replace("T", " ")} UTC. What was used before that may be missing.`,
      total.unpricedTurns > 0 &&
        `Leaves with ${total.unpricedTurns} of the turns called a model that has no price, so the cost is more than shown. Set model.prices in the chart.`,
      (fields.has("*") || rows.some(({ kind }) => kind === "others")) &&
        "Some days had too many names to keep apart. The total is whole, and a row may lack what is under (others).",
    ].filter((gap) => gap !== false);
    return { by, label, since, until, total, rows, days, gaps };
  }

  /** The leaves that have ended since then, last first. Only those whose JSON has `text` are parsed. */
  async *summaries(sinceMs: number, text = ""): AsyncGenerator<LeafSummary> {
    const [key, first] = [`${this.#key}:summaries`, String(Math.max(0, sinceMs))];
    for (let end = "+"; ; ) {
      const page = await fromStore(this.#redis.xrevrange(key, end, first, "COUNT", PAGE));
      for (const [, [, json = ""]] of page) if (json.includes(text)) yield JSON.parse(json);
      if (page.length < PAGE) return;
      end = `(${page.at(-1)?.[0]}`;
    }
  }

  /** The time up to which summaries have been dropped, for their age or for room. */
  async droppedUntil(): Promise<number | undefined> {
    return Number(await fromStore(this.#redis.hget(this.#key, "droppedUntil"))) || undefined;
  }

  /** Adds the day's rows to `fields`, and gives its total. */
  async #addDay(day: string, by: string, fields: Map<string, Counts>): Promise<Counts> {
    const keys = [`${this.#key}:${day}`, `${this.#key}:${day}:${by}`];
    const reply = await fromStore(this.#redis.eval(READ_DAY, keys.length, ...keys));
    const [total, rows] = reply as [string, string[]];
    for (let at = 0; at < rows.length; at += 2) {
      const [field = "", counts = ""] = rows.slice(at, at + 2);
      fields.set(field, addCounts(fields.get(field) ?? [], parseCounts(counts)));
    }
    return parseCounts(total);
  }
}

/** The rows of one label, named by value alone. What is left of the total did not have the label. */
function valuesOf(label: string, fields: Map<string, Counts>, total: Counts): Map<string, Counts> {
  const values = new Map<string, Counts>();
  let rest = total;
  for (const [field, counts] of fields) {
    if (!field.startsWith(`${label}=`) && field !== `${label}*`) continue;
    values.set(field.slice(label.length), counts);
    rest = addCounts(rest, counts, -1);
  }
  return rest.some((count) => count > 0) ? values.set("=", rest) : values;
}

function nameOf(field: string): Pick<UsageReport["rows"][number], "kind" | "name"> {
  if (field === "=") return { kind: "none", name: "(none)" };
  if (field.includes("=")) return { kind: "named", name: field.replace(/^=/, "") };
  return { kind: "others", name: field === "*" ? "(others)" : `${field.slice(0, -1)}=(others)` };
}
