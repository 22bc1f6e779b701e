import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import * as z from "zod";
import { hasKind, hasReason, messageOf, PromoteError } from "../../core/error.ts";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { envelopeSchema, type LeafEnvelope } from "../../core/leaf/envelope.ts";
import type { LeafResult } from "../../core/leaf/result.ts";
import { isReason } from "../../core/reasons/index.ts";
import {
  type Budget,
  type MergeRequest,
  type Reply,
  RunAtLimit,
  type Spawner,
  type SpawnRequest,
} from "./spawner.ts";

export interface LeafTarget {
  client: HarnessClient;
  /** Pinned by the caller for the whole run. */
  digest: string;
  pool?: string;
  labels?: LeafEnvelope["labels"];
  priority?: number;
}

type Submit = (envelope: LeafEnvelope, signal: AbortSignal) => Promise<void>;

/** How long a cancelled leaf is waited for, to learn what it cost. */
const CANCEL_MS = 10_000;
/** How long a leaf is given to come to its run's limit, at which it keeps its partial patch. */
const LIMIT_MS = 15_000;
/** For a leaf whose transcript is full. */
const COST_POLL_MS = 5000;
const LINE_FULL_MS = 250;
const MAX_SECONDS = 86_400;

export function leafSpawner(target: LeafTarget): Spawner {
  const { client } = target;
  const submit = patientSubmitter(client);
  return {
    unsupported: [],
    reportsCost: true,
    local: false,
    probe: async () => ({ login: false, key: "the cluster's model key", chosen: true }),
    async spawn(request) {
      const { sessionId, attach } = await chooseLeaf(client, request);
      const envelope = envelopeOf(sessionId, request, target);
      await request.onStart(sessionId);
      // The submission is not abandoned: a leaf that arrived after its cancellation would run.
      if (!attach) {
        await submit(envelope, request.signal).catch((error) => {
          // Before a leaf has started, only a limit on spending can cut it short.
          if (hasKind(error, "cut_short"))
            throw new RunAtLimit(error.code, error.message, { hint: error.hint });
          throw hasKind(error, "unreachable") ? outOfReach(sessionId, error) : error;
        });
      }
      const result = await waitOrCancel(client, sessionId, request).catch((error) => {
        throw hasReason(error, "leaf_not_found") ? error : outOfReach(sessionId, error);
      });
      return replyOf(result);
    },
    merge: (request, signal) => mergeInPool(target, submit, request, signal),
  };
}

/** While the pool's line is full, a run's leaves wait here, in order, and only the first asks again. */
function patientSubmitter(client: HarnessClient): Submit {
  const inTurn = pLimit(1);
  const isAccepted = (envelope: LeafEnvelope) =>
    client.submit(envelope).then(
      () => true,
      (error) => (hasReason(error, "line_full") ? false : Promise.reject(error)),
    );
  return async (envelope, signal) => {
    if (inTurn.activeCount === 0 && (await isAccepted(envelope))) return;
    await inTurn(async () => {
      for (;;) {
        signal.throwIfAborted();
        if (await isAccepted(envelope)) return;
        await sleep(LINE_FULL_MS);
      }
    });
  };
}

/** With the run's bundle, so that it can use a pod that has the repository already. */
async function mergeInPool(
  target: LeafTarget,
  submit: Submit,
  request: MergeRequest,
  signal: AbortSignal,
) {
  const { client } = target;
  const sessionId = newSessionId("merge");
  await submit(checkedEnvelope({ sessionId, ...request }, target), signal);
  const result = await waitOrCancel(client, sessionId, { signal });
  const { error } = replyOf(result);
  if (error) throw signal.reason ?? new PromoteError(error.code, error.message);
  return { commit: z.string().parse(result.commit), patch: result.patch ?? "" };
}

async function waitOrCancel(
  client: HarnessClient,
  sessionId: string,
  { budget, signal }: Pick<SpawnRequest, "budget" | "signal">,
): Promise<LeafResult> {
  const ended = new AbortController();
  let clusterKnowsAll = true;
  void budget?.spentLocally.then(() => {
    clusterKnowsAll = false;
    if (!ended.signal.aborted) followCost(client, sessionId, budget, ended.signal);
  });
  try {
    return await client.wait(sessionId, signal);
  } catch (error) {
    // A run that has lost the cluster leaves its leaves at work, for a resume to collect.
    if (!signal.aborted || hasKind(signal.reason, "unreachable")) throw signal.reason ?? error;
    if (clusterKnowsAll && signal.reason instanceof RunAtLimit) {
      const result = await client.wait(sessionId, AbortSignal.timeout(LIMIT_MS)).catch(() => {});
      if (result) return result;
    }
    const patience = AbortSignal.timeout(CANCEL_MS);
    await client.cancel(sessionId, patience);
    return await client.wait(sessionId, patience);
  } finally {
    ended.abort();
  }
}

function outOfReach(sessionId: string, cause: unknown): PromoteError {
  const message = `Lost contact with the leaf ${sessionId}, which may still be running. ${messageOf(cause)}`;
  return new PromoteError("leaf_out_of_reach", message, { cause });
}

/** Reports a leaf's cost at each tool call, which is when it is known to go on, until `signal`. */
function followCost(
  client: HarnessClient,
  sessionId: string,
  { onCost }: Budget,
  signal: AbortSignal,
): void {
  const report = async () => {
    const { usage } = await client.status(sessionId);
    if (!signal.aborted) onCost(usage.costUsd ?? undefined);
  };
  const follow = async () => {
    for await (const { type } of client.events(sessionId, { signal })) {
      if (type === "tool_call") await report();
    }
  };
  // A harness that cannot be reached also fails the wait for the result, which says so.
  follow().catch(() => {});
  const timer = setInterval(() => report().catch(() => {}), COST_POLL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/** A resume starts a failed leaf again. A run that only lost its process takes whatever came of it. */
async function chooseLeaf(client: HarnessClient, { startedAs, earlierChild }: SpawnRequest) {
  if (startedAs) {
    return { sessionId: startedAs, attach: (await statusOf(client, startedAs)) !== undefined };
  }
  const status = earlierChild && (await statusOf(client, earlierChild));
  if (earlierChild && status && status !== "failed" && status !== "aborted") {
    return { sessionId: earlierChild, attach: true };
  }
  return { sessionId: newSessionId("workflow"), attach: false };
}

function newSessionId(prefix: string): string {
  return `${prefix}-${randomBytes(8).toString("hex")}`;
}

async function statusOf(client: HarnessClient, sessionId: string) {
  try {
    return (await client.status(sessionId)).status;
  } catch (error) {
    if (hasReason(error, "leaf_not_found")) return undefined;
    throw hasKind(error, "unreachable") ? outOfReach(sessionId, error) : error;
  }
}

function envelopeOf(
  sessionId: string,
  { prompt, options, run, startPatches, withoutTools }: SpawnRequest,
  target: LeafTarget,
): LeafEnvelope {
  const { entry, agentType, model, effort, maxTurns, repoUrl, ref, subagents = false } = options;
  const fields = {
    sessionId,
    ...(entry ? { entry, arguments: prompt } : { prompt }),
    ...run,
    agentType,
    model,
    effort,
    maxTurns,
    repoUrl,
    ref,
    startPatches,
    outputs: options.outputs,
    subagents,
    tools: withoutTools ? false : undefined,
    // It counts from when the leaf has a pod, and holds even if this process dies.
    timeoutSeconds: Math.min(Math.ceil(options.timeoutMs / 1000), MAX_SECONDS),
  };
  return checkedEnvelope(fields, target);
}

function checkedEnvelope(
  fields: object,
  { digest, pool, labels, priority }: LeafTarget,
): LeafEnvelope {
  const envelope = { kind: "prompt", configRef: digest, pool, labels, priority, ...fields };
  const { data, error } = envelopeSchema.safeParse(envelope);
  if (data) return data;
  throw new PromoteError(
    "invalid_request",
    `This agent cannot be a leaf. ${z.prettifyError(error)}`,
  );
}

function replyOf(result: LeafResult): Reply {
  const { sessionId, status, text, findings, patch, usage, reason = "", cause, message } = result;
  const input = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
  const code = isReason(reason) ? reason : "agent_failed";
  return {
    text,
    error: status === "responded" ? undefined : { code, message: message ?? status },
    atSharedLimit: cause === "run" || cause === "day",
    childId: sessionId,
    costUsd: usage.costUsd ?? undefined,
    tokens: { input, output: usage.outputTokens },
    queuedMs: Date.parse(result.startedAt ?? result.endedAt ?? "") - Date.parse(result.queuedAt),
    findings,
    patch: patch ?? result.partialPatch,
    otherWork: result.otherWork,
    // Before the model's first turn, this reason means that there was no checkout.
    leftWork: (code === "checkout_failed" && usage.turns > 0) || undefined,
  };
}
