import pMap from "p-map";
import { PromoteError } from "../../core/error.ts";
import { readDemand } from "../../core/store/demand.ts";
import { revokedError } from "../leaf/admit.ts";
import { endingFor } from "../leaf/run.ts";
import type { LeafRecord } from "./leaf-record.ts";
import type { Services } from "./services.ts";
import { unpinLeaf } from "./submit.ts";

const LEAVES_AT_ONCE = 100;

type Why = NonNullable<LeafRecord["stop"]>;

/** Ends a leaf that is still in the line, and asks the replica that has any other to end it. */
export async function stopLeaf(services: Services, sessionId: string, stop: Why): Promise<void> {
  const { records, metrics } = services;
  if (!(await records.change(sessionId, { set: { stop } }))) return;
  const record = await records.read(sessionId, "summary", "revision", "fingerprint");
  if (!record.summary) return;
  const { text, ...ending } = endingFor(stopError(stop, record.summary.configRef));
  const summary = { ...record.summary, ...ending };
  if (!(await records.end(summary, { text, findings: [] }, null))) return;
  metrics.countEnd(summary);
  await unpinLeaf(services, record);
}

export async function stopLeaves(
  services: Services,
  sessionIds: string[],
  stop: Why,
): Promise<void> {
  await pMap(sessionIds, (id) => stopLeaf(services, id, stop), { concurrency: LEAVES_AT_ONCE });
}

/** A running leaf also watches for its own revocation, so the line is walked only if one waits. */
export async function stopRevoked(services: Services): Promise<void> {
  const { admission, store, records } = services;
  const revoked = admission.revoked();
  if (revoked.size === 0) return;
  const waitedFor = [...(await readDemand(store)).values()].flatMap(({ digests }) => digests);
  if (!waitedFor.some((digest) => revoked.has(digest))) return;
  const doomed = (await records.open()).filter(([, leaf]) => revoked.has(leaf.configRef ?? ""));
  await stopLeaves(
    services,
    doomed.map(([sessionId]) => sessionId),
    "config_revoked",
  );
}

export function stopError(why: Why, configRef = ""): PromoteError {
  return why === "cancelled"
    ? new PromoteError(why, "The leaf was cancelled.")
    : revokedError(configRef);
}
