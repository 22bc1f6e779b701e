import { PromoteError } from "../../core/error.ts";
import { conditionOf, type PromotedBundle, surplusRevisions } from "../../core/resource/schema.ts";
import { budgetKeys, type Store } from "../../core/store/keys.ts";
import { fromStore } from "../../core/store/redis.ts";
import { ACCEPT_BELOW } from "../../core/store/results-budget.ts";
import { listHolders, readRoom } from "../../core/store/usage.ts";
import { count, formatBytes } from "../output/style.ts";

// Each check gives a line about what it found, or throws an error that has the remedy.

/** A share counts as used up from here on, so that there is time to act. */
const NEARLY_FULL = 0.9;
/** Unused revisions retire within minutes, so those that are older than this are being kept. */
const SETTLED_MS = 10 * 60_000;
const MAX_SURPLUS_REVISIONS = 50;

/** A Redis that is full, or a replica, answers a PING like any other. */
export async function checkWritable(store: Store): Promise<void> {
  const write = store.redis.set(budgetKeys(store).probe, "", "EX", 10);
  await fromStore(
    write.catch((error: Error) => {
      if (!error.message.startsWith("READONLY")) throw error;
      throw new PromoteError("store_error", "Redis is a read-only replica.", {
        hint: "Point redis.external.host at an address that always leads to the primary.",
      });
    }),
  );
}

export async function checkBundleRoom(store: Store): Promise<string> {
  const { usage, used, limit } = await readRoom(store);
  if (!usage) return "the operator has not counted them yet";
  const needed = used - usage.garbage;
  const line = `${formatBytes(needed)} of ${formatBytes(limit)} in Redis`;
  if (needed < limit * NEARLY_FULL) {
    return `${line}, and ${formatBytes(usage.garbage)} that can make way`;
  }
  throw new PromoteError("store_full", `Bundles take ${line}.${listHolders(usage)}`);
}

export async function checkResultRoom(store: Store): Promise<string> {
  const { usage } = await readRoom(store);
  if (!usage) return "the operator has not counted them yet";
  const { records, transcripts, limit } = usage.results;
  const line = `${formatBytes(records)} of ${formatBytes(limit)} in Redis`;
  const refusedAt = limit * ACCEPT_BELOW;
  if (records < refusedAt * NEARLY_FULL) {
    return `${line}, and ${formatBytes(transcripts)} of transcripts`;
  }
  const message = `Results take ${line}. New leaves are refused from ${formatBytes(refusedAt)} on.`;
  throw new PromoteError("results_full", message);
}

export function checkHistory(bundles: PromotedBundle[]): string {
  for (const { metadata, spec, status } of bundles) {
    const kept = (status?.revisions ?? [])
      .slice(spec.revisionHistoryLimit + 1)
      .filter(({ readyAt }) => Date.parse(readyAt) < Date.now() - SETTLED_MS);
    if (kept.length <= MAX_SURPLUS_REVISIONS) continue;
    const message = `${metadata.name} keeps ${kept.length} old revisions past its history limit.`;
    throw new PromoteError("unhealthy", message, {
      hint: "Leaves used them lately, or it is suspended. Lower operator.retireAfterSeconds, or resume it.",
    });
  }
  const surplus = bundles.reduce((sum, bundle) => sum + surplusRevisions(bundle), 0);
  return `${count(surplus, "revision")} past the limit`;
}

export function checkCaches(bundles: PromotedBundle[]): string {
  const lines = bundles.flatMap(({ metadata, status }) => {
    const full = conditionOf(status, "CacheFull");
    return full ? [`${metadata.name}: ${full.message}`] : [];
  });
  if (lines.length > 0) throw new PromoteError("DiskFull", lines.join("\n"));
  return "no pod lacks room for a revision";
}
