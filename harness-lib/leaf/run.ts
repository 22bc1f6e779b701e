import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import { messageOf, PromoteError } from "../../core/error.ts";
import { isCheck } from "../../core/leaf/envelope.ts";
import type { EventBody, LeafResult, Usage } from "../../core/leaf/result.ts";
import { isOfKind } from "../../core/reasons/index.ts";
import type { Entry } from "../files/archive.ts";
import { LeafFiles } from "../files/leaf-files.ts";
import type { FilesTurn } from "../files/turn.ts";
import { type Budget, LimitReached, Spending } from "../spending/spending.ts";
import { requirePrerequisites } from "../workspace/prerequisites.ts";
import type { Purpose } from "../workspace/stock.ts";
import { type Sandbox, Workspace } from "../workspace/workspace.ts";
import type { StreamedPart } from "./bundle-config.ts";
import type { MemoryFile, MemoryResolver } from "./memory.ts";
import { Meter } from "./meter.ts";
import type { LeafPlan } from "./plan.ts";
import { resolveMemory, sendStreamedParts } from "./private-files.ts";
import { type Progress, Recorder, shorten } from "./recorder.ts";
import { type Keeping, Work } from "./work.ts";

export const DEFAULT_LIMITS = { maxTurns: 100, timeoutSeconds: 1800 };
const SALVAGE_SECONDS = 30;
/** Keeping one leaf for its follow-ups can take 100 MB, and a workflow's leaves may all end at once. */
const keeping = pLimit(3);

export interface RunOptions {
  sandbox: Sandbox;
  /** The bundle's name. A pod keeps repositories between leaves that have the same, or else the same digest. */
  owner?: string;
  memory?: MemoryResolver;
  /** For an envelope that gives none. */
  limits?: typeof DEFAULT_LIMITS;
  /** Without one, the leaf has the default limits on spending, and shares none with others. */
  budget?: Budget;
  /** What earlier starts of this leaf have used. */
  spent?: Usage;
  /** For a follow-up: the `kept` of the leaf before. */
  earlier?: string;
  /** Whether to give the outcome what a follow-up needs. */
  keep?: boolean;
  /** Taken before large outputs are read. The caller ends it once it has stored the outcome. */
  filesTurn?: FilesTurn;
  /** Abort it with a PromoteError, whose code becomes the outcome's reason. */
  signal?: AbortSignal;
  onEvent?(event: EventBody): void;
  onProgress?(progress: Progress): void;
  /** Awaited before the first tool or embedded command, after which a rerun is not safe. */
  beforeFirstRun?(): Promise<void>;
}

export type Outcome = Progress &
  Pick<
    LeafResult,
    "status" | "text" | "patch" | "partialPatch" | "otherWork" | "reason" | "cause" | "message"
  > &
  Keeping & { outputs?: Entry[] };

/** Runs a leaf in a sandbox that the caller has leased, and will release. It does not throw. */
export async function runLeaf(plan: LeafPlan, options: RunOptions): Promise<Outcome> {
  const { envelope, config, runtime } = plan;
  const { sandbox, limits = DEFAULT_LIMITS, beforeFirstRun } = options;
  const { maxTurns = limits.maxTurns, timeoutSeconds = limits.timeoutSeconds } = envelope;
  const stop = new AbortController();
  const workspace = new Workspace(sandbox, { stop, beforeFirstRun });
  const mask = (text: string) => runtime.secrets.mask(workspace.secrets.mask(text));
  const recorder = new Recorder(mask, options, options.spent);
  const { budget = new Spending().budgetFor(envelope) } = options;
  const meter = new Meter(budget, recorder, stop, options.spent);
  using _deadline = abortOnSignalOrDeadline(stop, options.signal, timeoutSeconds, recorder);
  const notify = (message: string) => recorder.emit({ type: "notice", message });
  const files = new LeafFiles(envelope, notify);
  const work = new Work(files, mask);
  /** For what is left to do once the turn has ended. It has a short time of its own. */
  const afterwards = async <T>(step: (workspace: Workspace) => Promise<T>): Promise<T> => {
    const stop = new AbortController();
    using _deadline = abortOnSignalOrDeadline(stop, options.signal, SALVAGE_SECONDS, recorder);
    return await step(workspace.reopen(stop));
  };
  const keep = async () =>
    options.keep && !isCheck(envelope)
      ? keeping(() => afterwards((reopened) => work.keep(reopened)))
      : {};
  try {
    const { memory, streamedParts } = await resolveMemory(config, options.memory);
    const stock = await workspace.takeStock(purposeOf(plan, options));
    await prepareWorkspace(workspace, plan, memory, streamedParts);
    work.start = await files.fill(workspace, stock, options.earlier);
    if (work.start) recorder.checkedOut(work.start.commit);
    work.text = await plan.turn({
      workspace,
      memory,
      maxTurns,
      signal: stop.signal,
      notes: files.notes,
      earlierConversation: files.earlier?.conversation,
      keepConversation: (read) => {
        work.readConversation = read;
      },
      emit: (event) => recorder.emit(event),
      beginCall: () => meter.beginCall(),
      spend: (usage, model) => meter.spend(usage, model),
      report: (finding) => recorder.report(finding),
      grade: (grade) => recorder.grade(grade),
    });
    await work.collect(workspace, () => options.filesTurn?.take(stop.signal));
    const { patch, otherWork, notices = [], incomplete } = work.changes ?? {};
    for (const message of notices) notify(message);
    if (incomplete) throw incomplete;
    const { files: outputs, incomplete: missing } = files.outputs ?? {};
    const made = { text: mask(work.text), patch, otherWork, outputs, ...(await keep()) };
    if (!missing) return { ...recorder.progress, status: "responded", ...made };
    const message = shorten(mask(missing.message));
    return { ...recorder.progress, status: "failed", reason: missing.code, message, ...made };
  } catch (error) {
    const { status, reason, cause, message } = endingFor(stop.signal.reason ?? error);
    const isCutShort = isOfKind(reason, "cut_short");
    if (isCutShort) await afterwards((reopened) => work.collect(reopened)).catch(() => {});
    return {
      ...recorder.progress,
      status,
      reason,
      cause,
      message: shorten(mask(message)),
      text: mask(work.text),
      partialPatch: work.changes?.patch || undefined,
      otherWork: work.changes?.otherWork,
      outputs: files.outputs?.files,
      ...(isCutShort ? await keep() : {}),
    };
  }
}

/** How a leaf ends that was stopped by `error`. */
export function endingFor(error: unknown) {
  const reason = error instanceof PromoteError ? error.code : "harness_error";
  const status = isOfKind(reason, "stopped") ? "aborted" : "failed";
  const ending = { status, text: "", reason, cause: undefined, message: messageOf(error) } as const;
  if (!(error instanceof LimitReached)) return ending;
  if (error.scope === "day") return { ...ending, cause: error.scope };
  // A result has no hint, and the remedy for `cost_limit` depends on who set the limit.
  return { ...ending, cause: error.scope, message: `${error.message} ${error.hint}` };
}

function purposeOf({ envelope }: LeafPlan, { owner }: RunOptions): Purpose {
  return { owner: owner || (envelope.configRef ?? ""), repoUrl: envelope.repoUrl };
}

async function prepareWorkspace(
  workspace: Workspace,
  { config }: LeafPlan,
  memory: MemoryFile[],
  streamedParts: StreamedPart[],
): Promise<void> {
  await workspace.create([
    ...(config?.privateFiles ?? []).filter(({ path }) => !path.startsWith("memory/")),
    ...memory.map(({ name, data }) => ({ path: `memory/${name}`, data, executable: false })),
  ]);
  await sendStreamedParts(workspace, streamedParts);
  if (config) await requirePrerequisites(workspace, config);
}

/** Aborts `stop` when the caller's signal does, or when the time is up, until it is disposed of. */
function abortOnSignalOrDeadline(
  stop: AbortController,
  signal: AbortSignal | undefined,
  seconds: number,
  recorder: Recorder,
): Disposable {
  setMaxListeners(0, stop.signal);
  const forward = () => stop.abort(signal?.reason);
  if (signal?.aborted) forward();
  signal?.addEventListener("abort", forward);
  const deadline = setTimeout(() => {
    const message = `The leaf ran for over ${seconds} seconds. ${recorder.pendingNotice}`;
    stop.abort(new PromoteError("timed_out", message.trim()));
  }, seconds * 1000);
  return {
    [Symbol.dispose]() {
      clearTimeout(deadline);
      signal?.removeEventListener("abort", forward);
    },
  };
}
