import * as z from "zod";
import { digestSchema } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import { formatLabels } from "../../core/leaf/labels.ts";
import type { CancelFilter, LeafDetails, LeafList, PoolLoad } from "../../core/leaf/listing.ts";
import { hasEnded, type LeafSummary, resultSchema } from "../../core/leaf/result.ts";
import { nameSchema } from "../../core/lockfile.ts";
import { readDemand } from "../../core/store/demand.ts";
import type { Services } from "./services.ts";

// What the API tells of many leaves at once, and of those whose results have expired.

export const listQuerySchema = z.object({
  status: resultSchema.shape.status.optional(),
  configRef: digestSchema.optional(),
  bundle: nameSchema.optional(),
  submittedBy: z.string().optional(),
  run: z.string().optional(),
  /** NAME=VALUE. */
  label: z.string().optional(),
  /** Text in the id, the entry, a bundle, the submitter, the run, the reason or a label. */
  search: z.string().optional(),
  /** A day. With it, the list goes on into the summaries of expired leaves. */
  since: z.iso.date().optional(),
  limit: z.coerce.number().int().min(0).max(100_000).default(100),
});

type ListQuery = z.infer<typeof listQuerySchema>;
type Filter = Omit<ListQuery, "limit">;

/** Only so many leaves of a list get their place, which takes a step for each run that waits. */
const MAX_PLACES = 200;

export async function listLeaves(services: Services, query: ListQuery): Promise<LeafList> {
  const list = await findLeaves(services, query);
  await services.line.addPlaces(list.leaves.slice(0, MAX_PLACES));
  return list;
}

/** The open leaves that match, the oldest first. */
export async function findOpen(services: Services, filter: CancelFilter): Promise<LeafSummary[]> {
  const { records } = services;
  const open = await records.summariesOf((await records.open()).map(([sessionId]) => sessionId));
  const labels = Object.entries(filter.labels ?? {});
  const hasLabels = (leaf: LeafSummary) =>
    labels.every(([name, value]) => leaf.labels?.[name] === value);
  return open
    .filter((leaf) => matches(services, leaf, filter) && hasLabels(leaf))
    .sort(oldestFirst);
}

function oldestFirst(a: LeafSummary, b: LeafSummary): number {
  return Date.parse(a.queuedAt) - Date.parse(b.queuedAt);
}

async function findLeaves(services: Services, query: ListQuery): Promise<LeafList> {
  const leaves: LeafSummary[] = [];
  for await (const leaf of candidates(services, query)) {
    if (leaves.length === query.limit) return { leaves };
    if (matches(services, leaf, query)) leaves.push(leaf);
  }
  const dropped = query.since ? await services.ledger.droppedUntil() : undefined;
  const isCut = dropped !== undefined && dropped >= Date.parse(query.since ?? "");
  return { leaves, droppedUntil: isCut ? new Date(dropped).toISOString() : undefined };
}

export async function describeLeaf(
  { records, ledger, line }: Services,
  sessionId: string,
): Promise<LeafDetails> {
  const { summary } = await records.read(sessionId, "summary");
  if (summary) await line.addPlaces([summary]);
  if (summary) return { summary, envelope: await records.envelope(sessionId), expired: false };
  for await (const filed of ledger.summaries(0, JSON.stringify(sessionId))) {
    if (filed.sessionId === sessionId) return { summary: filed, expired: true };
  }
  throw new PromoteError("leaf_not_found", `There is no leaf "${sessionId}".`);
}

export async function loadOfPools({ store }: Services): Promise<PoolLoad[]> {
  const demand = [...(await readDemand(store))];
  return demand.map(([pool, { running, waiting }]) => ({ pool, running, queued: waiting }));
}

async function* candidates({ records, ledger, line }: Services, { status, since }: ListQuery) {
  if (status === "running") {
    yield* (await records.summariesOf(await line.out())).sort(oldestFirst).reverse();
    return;
  }
  const onlyOpen = status !== undefined && !hasEnded({ status });
  const seen = new Set<string>();
  // An id can be used again once its result has expired.
  const identity = (leaf: LeafSummary) => `${leaf.queuedAt} ${leaf.sessionId}`;
  for await (const leaf of records.summaries({ onlyOpen })) {
    seen.add(identity(leaf));
    yield leaf;
  }
  if (since === undefined || onlyOpen) return;
  for await (const leaf of ledger.summaries(Date.parse(since))) {
    if (!seen.has(identity(leaf))) yield leaf;
  }
}

function matches({ admission }: Services, leaf: LeafSummary, query: Filter): boolean {
  const { bundle, label, search, since } = query;
  const { bundles = [], configRef } = leaf;
  const fields = ["status", "configRef", "submittedBy", "run"] as const;
  const namesNow = () => (configRef ? admission.namesOf(configRef) : []);
  const texts = () => [
    ...[leaf.sessionId, leaf.entry, leaf.submittedBy, leaf.run, leaf.reason],
    ...bundles,
    ...formatLabels(leaf.labels),
  ];
  return (
    fields.every((field) => !query[field] || leaf[field] === query[field]) &&
    (!since || (leaf.endedAt ?? since) >= since) &&
    (!bundle || bundles.includes(bundle) || namesNow().includes(bundle)) &&
    (!label || formatLabels(leaf.labels).includes(label)) &&
    (!search || texts().join("\n").toLowerCase().includes(search.toLowerCase()))
  );
}
