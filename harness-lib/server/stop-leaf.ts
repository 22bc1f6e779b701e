import { PromoteError } from "../../core/error.ts";
import { revokedError } from "../leaf/admit.ts";
import { endingFor } from "../leaf/run.ts";
import type { LeafRecord } from "./records.ts";
import type { Services } from "./services.ts";
import { unpinLeaf } from "./submit.ts";

type Why = NonNullable<LeafRecord["stop"]>;

/** Ends a leaf that is still in the queue, and asks the replica that has any other to end it. */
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

export async function stopRevoked(services: Services): Promise<void> {
  const revoked = services.admission.revoked();
  if (revoked.size === 0) return;
  const doomed = (await services.records.open()).filter(([, leaf]) =>
    revoked.has(leaf.configRef ?? ""),
  );
  await Promise.all(doomed.map(([sessionId]) => stopLeaf(services, sessionId, "config_revoked")));
}

export function stopError(why: Why, configRef = ""): PromoteError {
  return why === "cancelled"
    ? new PromoteError(why, "The leaf was cancelled.")
    : revokedError(configRef);
}
