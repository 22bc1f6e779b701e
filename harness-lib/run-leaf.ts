import { setMaxListeners } from "node:events";
import { posix } from "node:path";
import { messageOf, PromoteError } from "../core/error.ts";
import type { EventBody, LeafResult } from "../core/leaf/result.ts";
import { converse } from "./agent/converse.ts";
import type { LeafContext } from "./agent/leaf-context.ts";
import type { Models } from "./agent/models.ts";
import { loadInstructions } from "./config/instructions.ts";
import { bundledMemory, type MemoryFile, type MemoryResolver } from "./config/memory.ts";
import { expandEntry } from "./entry/expand.ts";
import type { LeafPlan } from "./plan-leaf.ts";
import { type Progress, Recorder } from "./recorder.ts";
import { checkOut, patchSince } from "./sandbox/checkout.ts";
import { MASK, maskerFor } from "./sandbox/mask.ts";
import { type Sandbox, Workspace } from "./sandbox/workspace.ts";

export const DEFAULT_LIMITS = { maxTurns: 100, timeoutSeconds: 1800 };

export interface RunOptions {
  sandbox: Sandbox;
  models: Models;
  memory?: MemoryResolver;
  /** For an envelope that gives none. */
  limits?: typeof DEFAULT_LIMITS;
  /** Abort it with a PromoteError, whose code becomes the outcome's reason. */
  signal?: AbortSignal;
  onEvent?(event: EventBody): void;
  onProgress?(progress: Progress): void;
  /** Awaited before the first tool or embedded command, after which a rerun is not safe. */
  beforeFirstRun?(): Promise<void>;
}

export type Outcome = Progress &
  Pick<LeafResult, "status" | "text" | "patch" | "reason" | "message">;

/** Runs a leaf in a sandbox that the caller has leased, and will release. It does not throw. */
export async function runLeaf(plan: LeafPlan, options: RunOptions): Promise<Outcome> {
  const { envelope, config } = plan;
  const { sandbox, models, limits = DEFAULT_LIMITS, beforeFirstRun } = options;
  const { maxTurns = limits.maxTurns, timeoutSeconds = limits.timeoutSeconds } = envelope;
  const stop = new AbortController();
  const workspace = new Workspace(sandbox, { stop, beforeFirstRun });
  const maskKey = maskerFor(models.secrets);
  const mask = (text: string) => maskKey(workspace.mask(text));
  const recorder = new Recorder(mask, options);
  const disarm = arm(stop, options.signal, timeoutSeconds, recorder);
  // Out here, so that an answer outlives a failure to make its patch.
  let text = "";
  try {
    const memory = config ? await (options.memory ?? bundledMemory).resolve(config) : [];
    const commit = await prepare(workspace, plan, memory);
    const leaf: LeafContext = {
      ...{ sessionId: envelope.sessionId, config, workspace, models, maxTurns },
      instructions: await loadInstructions(config, memory, workspace),
      subagents: envelope.subagents ?? true,
      signal: stop.signal,
      emit: (event) => recorder.emit(event),
      spend: (usage) => recorder.spend(usage),
      report: (finding) => recorder.report(finding),
    };
    const prompt = plan.entry
      ? await expandEntry(plan.entry.definition, plan.entry.body, envelope.arguments ?? "", leaf)
      : (envelope.prompt ?? "");
    text = await converse(leaf, { prompt, model: plan.model, agent: plan.agent, depth: 0 });
    const { patch, addsMask } = commit ? await patchSince(workspace, commit, mask) : {};
    if (addsMask) {
      const message = `The patch adds ${MASK} where the leaf wrote a value from a Secret.`;
      recorder.emit({ type: "notice", message });
    }
    return { ...recorder.progress, status: "responded", text: mask(text), patch };
  } catch (error) {
    const ending = endingFor(stop.signal.reason ?? error);
    return { ...recorder.progress, ...ending, text: mask(text), message: mask(ending.message) };
  } finally {
    disarm();
  }
}

/** How a leaf ends that was stopped by `error`. */
export function endingFor(error: unknown) {
  const reason = error instanceof PromoteError ? error.code : "harness_error";
  const status = reason === "cancelled" || reason === "config_revoked" ? "aborted" : "failed";
  return { status, text: "", reason, message: messageOf(error) } as const;
}

/** Gives the commit, if there is a checkout. */
async function prepare(workspace: Workspace, { envelope, config }: LeafPlan, memory: MemoryFile[]) {
  await workspace.create([
    ...(config?.privateFiles ?? []).filter(({ path }) => !path.startsWith("memory/")),
    ...memory.map(({ name, data }) => ({ path: `memory/${name}`, data, executable: false })),
  ]);
  const commit = envelope.repoUrl && (await checkOut(workspace, envelope.repoUrl, envelope.ref));
  const skills = (config?.manifest.skills ?? [])
    .filter(({ source }) => source === "project")
    .map(({ path }) => workspace.locate(posix.dirname(path)));
  if (skills.length > 0) await workspace.call(["leaf_link_skills", workspace.dir, ...skills]);
  return commit;
}

/** Makes the caller's signal and the deadline stop the leaf. Gives the function that undoes it. */
function arm(
  stop: AbortController,
  signal: AbortSignal | undefined,
  seconds: number,
  recorder: Recorder,
) {
  setMaxListeners(0, stop.signal);
  const forward = () => stop.abort(signal?.reason);
  if (signal?.aborted) forward();
  signal?.addEventListener("abort", forward);
  const deadline = setTimeout(() => {
    const message = `The leaf ran for over ${seconds} seconds. ${recorder.pendingNotice}`;
    stop.abort(new PromoteError("timed_out", message.trim()));
  }, seconds * 1000);
  return () => {
    clearTimeout(deadline);
    signal?.removeEventListener("abort", forward);
  };
}
