import { hasReason, PromoteError } from "../../core/error.ts";
import type { LeafEnvelope } from "../../core/leaf/envelope.ts";
import { hasEnded, type LeafSummary } from "../../core/leaf/result.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import type { Services } from "./services.ts";

const START_AFRESH = "Start a new leaf, and give it what it needs with --input.";

export interface FollowUp {
  /** With the earlier leaf's choices, where it made none of its own. */
  envelope: LeafEnvelope;
  /** A copy of what was kept, so that it cannot make way while the follow-up is queued. */
  earlier: string;
  summary: LeafSummary;
}

/** Throws unless the leaf `id` can be continued. */
export async function prepareFollowUp(
  { records, admission }: Services,
  envelope: LeafEnvelope,
  id: string,
): Promise<FollowUp> {
  const { summary, notKept } = await records.read(id, "summary", "notKept");
  if (!summary) {
    throw new PromoteError("leaf_not_found", `There is no leaf "${id}", or it has expired.`, {
      hint: `\`promote leaves list\` shows the leaves that are kept. ${START_AFRESH}`,
    });
  }
  if (!hasEnded(summary)) {
    const hint = `Wait for it with \`promote leaves attach ${id}\`.`;
    throw cannotContinue(id, `it is still ${summary.status}`, hint);
  }
  // Its conversation holds what the bundle said, so naming another bundle does not help.
  if (summary.configRef && admission.revoked().has(summary.configRef)) {
    const message = `The leaf "${id}" ran ${summary.configRef}, which was revoked.`;
    throw new PromoteError("config_revoked", message, { hint: START_AFRESH });
  }
  const [earlier, before] = await Promise.all([records.kept(id), records.envelope(id)]);
  if (!earlier || !before) throw cannotContinue(id, notKept ?? whyAbsent(summary));
  return { envelope: inherit(envelope, before, summary), earlier, summary };
}

/** One runtime cannot read the other's record of a conversation. */
export function refuseOtherRuntime({ sessionId, runtime }: LeafSummary, now: string): void {
  if (runtime === now) return;
  const cause = `it ran on the runtime ${runtime}, and this bundle runs on ${now}`;
  throw cannotContinue(
    sessionId,
    cause,
    `Name a bundle that runs on ${runtime}, or start a new leaf.`,
  );
}

/** For a refusal of the revision that a follow-up took from the leaf before. */
export function withOtherBundleAsRemedy(error: unknown): unknown {
  if (!hasReason(error, "config_unknown") && !hasReason(error, "config_deleted")) return error;
  const hint =
    "The earlier leaf ran that revision. To go on with a current one, add --bundle NAME.";
  return new PromoteError(error.code, error.message, { hint });
}

function inherit(own: LeafEnvelope, before: LeafEnvelope, summary: LeafSummary): LeafEnvelope {
  const { sessionId, repoUrl, commit } = summary;
  const isSameRef = [undefined, before.ref, commit].includes(own.ref);
  if ((own.repoUrl ?? repoUrl) !== repoUrl || !isSameRef) {
    const had = repoUrl ? `${repoUrl} at ${commit}` : "no repository";
    const cause = `it had ${had}, and a follow-up cannot change that`;
    throw cannotContinue(sessionId, cause, "Leave out --repo and --ref.");
  }
  return {
    ...own,
    configRef: own.configRef ?? before.configRef,
    // Another bundle may be warm in another pool.
    pool: own.pool ?? (own.configRef ? before.pool : summary.pool),
    agentType: own.agentType ?? before.agentType,
    model: own.model ?? before.model,
    effort: own.effort ?? before.effort,
    subagents: own.subagents ?? before.subagents,
    tools: own.tools ?? before.tools,
    labels: own.labels ?? before.labels,
    repoInstructions: own.repoInstructions ?? before.repoInstructions,
    repoUrl,
    ref: commit,
  };
}

function whyAbsent({ status, reason = "" }: LeafSummary): string {
  const mayHaveBeenKept =
    status === "responded" || reason === "output_failed" || isOfKind(reason, "cut_short");
  return mayHaveBeenKept
    ? "its conversation is not in Redis, where old ones make way for new results"
    : `it ended with ${reason}, after which nothing is kept`;
}

function cannotContinue(id: string, cause: string, hint = START_AFRESH): PromoteError {
  const message = `The leaf "${id}" cannot be continued: ${cause}.`;
  return new PromoteError("cannot_continue", message, { hint });
}
