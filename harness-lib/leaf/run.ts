import { setMaxListeners } from "node:events";
import { posix } from "node:path";
import { denyRulesIn } from "../../core/bundle/deny-rules.ts";
import { DenyRules } from "../../core/claude/permissions.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { EventBody, LeafResult } from "../../core/leaf/result.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import { converse } from "../runtimes/pi/converse.ts";
import { expandEntry } from "../runtimes/pi/entry/expand.ts";
import { loadInstructions } from "../runtimes/pi/instructions.ts";
import type { LeafContext } from "../runtimes/pi/leaf-context.ts";
import type { Models } from "../runtimes/pi/models.ts";
import { checkOut } from "../workspace/checkout.ts";
import { changesSince } from "../workspace/patch.ts";
import { type Sandbox, Workspace } from "../workspace/workspace.ts";
import { bundledMemory, type MemoryFile, type MemoryResolver } from "./memory.ts";
import type { LeafPlan } from "./plan.ts";
import { type Progress, Recorder } from "./recorder.ts";

export const DEFAULT_LIMITS = { maxTurns: 100, timeoutSeconds: 1800 };
const SALVAGE_SECONDS = 30;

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
  Pick<LeafResult, "status" | "text" | "patch" | "partialPatch" | "reason" | "message">;

/** Runs a leaf in a sandbox that the caller has leased, and will release. It does not throw. */
export async function runLeaf(plan: LeafPlan, options: RunOptions): Promise<Outcome> {
  const { envelope, config } = plan;
  const { sandbox, models, limits = DEFAULT_LIMITS, beforeFirstRun } = options;
  const { maxTurns = limits.maxTurns, timeoutSeconds = limits.timeoutSeconds } = envelope;
  const stop = new AbortController();
  const workspace = new Workspace(sandbox, { stop, beforeFirstRun });
  const { secrets } = models;
  const mask = (text: string) => secrets.mask(workspace.secrets.mask(text));
  const recorder = new Recorder(mask, options);
  const disarm = arm(stop, options.signal, timeoutSeconds, recorder);
  // Out here, so that the work outlives a failure.
  let text = "";
  let commit: string | undefined;
  let partialPatch: string | undefined;
  try {
    const memory = config ? await (options.memory ?? bundledMemory).resolve(config) : [];
    commit = await prepare(workspace, plan, memory);
    const leaf: LeafContext = {
      ...{ sessionId: envelope.sessionId, config, workspace, models, maxTurns },
      denied: new DenyRules(denyRulesIn(config?.privateFiles), workspace),
      instructions: await loadInstructions(config, memory, workspace),
      subagents: envelope.subagents ?? true,
      tools: envelope.tools !== false,
      signal: stop.signal,
      emit: (event) => recorder.emit(event),
      spend: (usage) => recorder.spend(usage),
      report: (finding) => recorder.report(finding),
    };
    const prompt = plan.entry
      ? await expandEntry(plan.entry.definition, plan.entry.body, envelope.arguments ?? "", leaf)
      : (envelope.prompt ?? "");
    text = await converse(leaf, { prompt, model: plan.model, agent: plan.agent, depth: 0 });
    const { patch, withheld } = commit ? await changesSince(workspace, commit) : {};
    if (!withheld) return { ...recorder.progress, status: "responded", text: mask(text), patch };
    partialPatch = patch;
    throw withheld;
  } catch (error) {
    const { status, reason, message } = endingFor(stop.signal.reason ?? error);
    if (commit && isOfKind(reason, "cut_short")) {
      partialPatch = await salvage(workspace, commit, options.signal, recorder);
    }
    return {
      ...{ ...recorder.progress, status, reason, message: mask(message) },
      ...{ text: mask(text), partialPatch: partialPatch || undefined },
    };
  } finally {
    disarm();
  }
}

/** How a leaf ends that was stopped by `error`. */
export function endingFor(error: unknown) {
  const reason = error instanceof PromoteError ? error.code : "harness_error";
  const status = isOfKind(reason, "stopped") ? "aborted" : "failed";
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

/** Gives the changes of a leaf that did not finish, if they can be had quickly. */
async function salvage(
  workspace: Workspace,
  commit: string,
  signal: AbortSignal | undefined,
  recorder: Recorder,
): Promise<string | undefined> {
  const stop = new AbortController();
  const disarm = arm(stop, signal, SALVAGE_SECONDS, recorder);
  const changes = await changesSince(workspace.reopen(stop), commit).catch(() => undefined);
  disarm();
  return changes?.patch;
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
