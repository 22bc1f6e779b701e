import { PromoteError } from "../../core/error.ts";
import { formatCost } from "../../core/format-cost.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import { callsModel } from "../../core/leaf/envelope.ts";
import type { Usage } from "../../core/leaf/result.ts";
import {
  RAISE_LIMIT_OF_CASES,
  type SpendingLimits,
  spendingLimitsSchema,
} from "../../core/leaf/spending-limits.ts";
import { dayOf } from "../../core/leaf/usage-report.ts";
import type { Store } from "../../core/store/keys.ts";
import { Accounts } from "./accounts.ts";

/** Sums of cents are not exact, and 0.7 + 0.1 must reach a limit of 0.8. */
const ROUNDING_USD = 1e-9;
/** Within the 15 s that the chart gives a replica after its drain. */
const CLOSE_MS = 5000;

/** What one leaf may spend, by itself and together with others. */
export interface Budget {
  /** What a usage counts for against the limits, in dollars. */
  weigh(usage: Usage): number;
  /** Counts dollars against the leaf's run and the day. */
  charge(usd: number): void;
  /** Throws if the leaf may not call a model after it has spent `usd`, or if Redis is needed and away. */
  check(usd: number): Promise<void>;
}

/** The installation's limits, and what has been spent of them. */
export class Spending {
  readonly #limits: SpendingLimits;
  readonly #accounts?: Accounts;

  /** Without a store, no leaf knows what the others have spent. */
  constructor(limits: Partial<SpendingLimits> = {}, store?: Store) {
    this.#limits = spendingLimitsSchema.parse(limits);
    this.#accounts = store && new Accounts(store);
  }

  /** Throws if the envelope asks for more than the installation allows. */
  refuseOverCeiling({ maxCostUsd, maxRunCostUsd, evalCase }: LeafEnvelope): void {
    // Cases always have a limit, if only the default, so the ceiling lowers theirs.
    const runUsd = evalCase === undefined ? maxRunCostUsd : undefined;
    const asked = [
      { usd: maxCostUsd, what: "a leaf", ceiling: "maxLeafUsd" },
      { usd: runUsd, what: "a workflow run", ceiling: "maxRunUsd" },
    ] as const;
    for (const { usd = 0, what, ceiling } of asked) {
      const most = dollars(this.#limits[ceiling]);
      if (usd <= most) continue;
      throw new PromoteError(
        "limit_too_high",
        `A limit of ${formatCost(usd)} is over the ${formatCost(most)} that ${what} may spend here.`,
        { hint: `Lower --max-cost, or have spending.${ceiling} raised in the chart's values.` },
      );
    }
  }

  budgetFor(envelope: LeafEnvelope): Budget {
    const run = envelope.firstRun ?? envelope.run;
    return {
      weigh: (usage) => usage.costUsd ?? countedTokens(usage) / this.#limits.unpricedTokensPerUsd,
      charge: (usd) => {
        this.#accounts?.add(today(), usd);
        if (run) this.#accounts?.add(`run:${run}`, usd);
      },
      check: async (usd) => {
        if (!callsModel(envelope)) return;
        this.#checkLeaf(envelope, usd);
        await this.#checkDay(usd);
        if (run) await this.#checkRun(run, envelope, usd);
      },
    };
  }

  get dailyLimit(): number {
    return dollars(this.#limits.dayUsd);
  }

  /** What all replicas have counted against today's limit. */
  async spentToday(): Promise<number> {
    return (await this.#accounts?.total(today())) ?? 0;
  }

  async close(): Promise<void> {
    await this.#accounts?.close(CLOSE_MS);
  }

  #checkLeaf({ maxCostUsd, maxRunCostUsd }: LeafEnvelope, spent: number): void {
    const ceiling = dollars(this.#limits.maxLeafUsd);
    // The default is for a leaf that nobody has given a limit, and its run's is one.
    const asked = maxCostUsd ?? (maxRunCostUsd ? ceiling : dollars(this.#limits.leafUsd));
    const limit = Math.min(asked, ceiling);
    if (!reaches(spent, limit)) return;
    const hint =
      limit === ceiling
        ? "Narrow the task, or have spending.maxLeafUsd raised in the chart's values."
        : "Raise it with --max-cost (maxCostUsd), or for all leaves with spending.leafUsd in the chart's values.";
    throw new LimitReached("leaf", spent, limit, hint);
  }

  async #checkRun(
    run: string,
    { maxRunCostUsd, evalCase }: LeafEnvelope,
    spentByLeaf: number,
  ): Promise<void> {
    const ceiling = dollars(this.#limits.maxRunUsd);
    const limit = Math.min(maxRunCostUsd ?? ceiling, ceiling);
    if (limit === Infinity) return;
    const spent = (await this.#accounts?.total(`run:${run}`)) ?? spentByLeaf;
    if (!reaches(spent, limit)) return;
    const raise = limit === ceiling ? "spending.maxRunUsd in the chart's values" : "--max-cost";
    if (evalCase !== undefined) {
      const hint = limit === ceiling ? `Raise ${raise}.` : RAISE_LIMIT_OF_CASES;
      throw new LimitReached("run", spent, limit, hint);
    }
    const hint = `Raise ${raise}, and keep the finished agents with --resume-from.`;
    throw new LimitReached("run", spent, limit, hint);
  }

  async #checkDay(spentByLeaf: number): Promise<void> {
    const limit = this.dailyLimit;
    if (limit === Infinity) return;
    const spent = (await this.#accounts?.total(today())) ?? spentByLeaf;
    if (reaches(spent, limit)) throw new LimitReached("day", spent, limit);
  }
}

const SPENDERS = {
  leaf: "The leaf has spent",
  run: "The run has spent",
  day: "Today's leaves have spent",
};

export class LimitReached extends PromoteError {
  readonly scope: keyof typeof SPENDERS;

  constructor(scope: LimitReached["scope"], spent: number, limit: number, hint?: string) {
    const message = `${SPENDERS[scope]} ${formatCost(spent)}, and the limit is ${formatCost(limit)}.`;
    super(scope === "day" ? "daily_limit" : "cost_limit", message, { hint });
    this.scope = scope;
  }
}

/** Providers bill a token that is read from the cache at about a tenth of any other. */
function countedTokens(usage: Usage): number {
  const { inputTokens, outputTokens, cacheWriteTokens, cacheReadTokens } = usage;
  return inputTokens + outputTokens + cacheWriteTokens + cacheReadTokens / 10;
}

function reaches(spent: number, limit: number): boolean {
  return limit === 0 || (spent > 0 && spent >= limit - ROUNDING_USD);
}

function dollars(limit: number | "unlimited"): number {
  return limit === "unlimited" ? Infinity : limit;
}

function today(): string {
  return `day:${dayOf(Date.now())}`;
}
