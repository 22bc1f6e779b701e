import { PromoteError } from "../../../core/error.ts";
import {
  type Append,
  type Ending,
  type RunRecord,
  type RunRequest,
  runRecordSchema,
} from "../../../core/jobs/schema.ts";
import type { Store } from "../../../core/store/keys.ts";
import { fromStore } from "../../../core/store/redis.ts";
import { APPEND, CLAIM, CREATE, END, NOTE, READ_PAGE, REMOVE } from "./run-scripts.ts";

/** Every detached or scheduled run's state and journal. */
export class RunRecords {
  readonly #redis: Store["redis"];
  readonly #runs: string;
  readonly #leaves: string;

  constructor({ redis, prefix }: Store) {
    this.#redis = redis;
    this.#runs = `${prefix}:run:v1`;
    this.#leaves = `${prefix}:leaf:v1`;
  }

  /** Gives false if the run exists. One that could not start has an `ending`, and no request. */
  async create({ ending, ...run }: RunRecord, request?: RunRequest): Promise<boolean> {
    const fields = Object.entries(run)
      .filter(([, value]) => value !== undefined)
      .flatMap(([field, value]) => [field, JSON.stringify(value)]);
    const json = [run, request, ending].map(toArgument);
    const reply = await this.#run<string>(CREATE, run.runId, ...json, ...fields);
    if (reply === "done" || reply === "exists") return reply === "done";
    if (reply === "full") throw noRoom();
    const hint = `Follow it with \`promote workflow attach ${reply}\`, or cancel it.`;
    const relation = run.schedule ? "of the same schedule" : "of the same work";
    throw new PromoteError("run_active", `Run ${reply}, ${relation}, is still going.`, { hint });
  }

  /** Fences out whoever wrote the run's journal before. */
  async claim(runId: string, writer: string): Promise<void> {
    await this.#run(CLAIM, runId, JSON.stringify(writer), Date.now());
  }

  async append({ runId, writer, after, lines, progress, ending }: Append) {
    const now = Date.now();
    const reply = await this.#run<
      "done" | "cancelled" | "ended" | "repeated" | "fenced" | "gap" | "full"
    >(
      APPEND,
      runId,
      JSON.stringify(writer),
      after,
      now,
      toArgument(progress),
      toArgument(ending && { ...ending, at: now }),
      ...lines,
    );
    if (reply === "full") throw noRoom();
    if (reply === "gap") {
      throw new PromoteError("run_taken_over", `Redis has lost the end of ${runId}'s journal.`);
    }
    if (reply !== "fenced") return reply;
    throw new PromoteError("run_taken_over", `Run ${runId} has another pod, or has been ended.`);
  }

  /** Ends a run without its pod, which can then write no more. Gives false if it had ended. */
  async end(runId: string, ending: Ending): Promise<boolean> {
    return (await this.#run(END, runId, toArgument({ ...ending, at: Date.now() }))) === "ended";
  }

  async markCancelled(runId: string): Promise<void> {
    await this.#run(NOTE, runId, "HSETNX", "cancelledAt", Date.now());
  }

  async markWaiting(runId: string, cause: string): Promise<void> {
    await this.#run(NOTE, runId, "HSET", "waiting", JSON.stringify(cause));
  }

  async find(runId: string): Promise<RunRecord | undefined> {
    const fields = await fromStore(this.#redis.hgetall(`${this.#runs}:record:${runId}`));
    return parseRecord(Object.entries(fields));
  }

  async get(runId: string): Promise<RunRecord> {
    return (await this.find(runId)) ?? refuseUnknown(runId);
  }

  async request(runId: string): Promise<RunRequest> {
    const json = await fromStore(this.#redis.get(`${this.#runs}:request:${runId}`));
    if (json) return JSON.parse(json);
    const { trimmed } = await this.get(runId);
    const cause = trimmed ? "its journal was dropped to make room in Redis" : "it never started";
    throw new PromoteError("run_not_found", `Run ${runId} cannot be resumed: ${cause}.`, {
      hint: "Start the workflow anew.",
    });
  }

  /** The record and the lines are read at one moment. */
  async page(runId: string, after: number) {
    const [flat, lines, left] = await this.#run<[string[], string[], number]>(
      READ_PAGE,
      runId,
      after,
    );
    const pairs = flat.flatMap((field, at) => (at % 2 ? [] : [[field, flat[at + 1] ?? ""]]));
    return { run: parseRecord(pairs) ?? refuseUnknown(runId), lines, more: left > 0 };
  }

  async open(): Promise<RunRecord[]> {
    return this.#findAll(await fromStore(this.#redis.hvals(`${this.#runs}:open`)));
  }

  /** Newest first: the latest `limit`, and any older one that is still going. */
  async list(limit: number): Promise<RunRecord[]> {
    const latest = await fromStore(this.#redis.zrevrange(`${this.#runs}:index`, 0, limit - 1));
    const open = await fromStore(this.#redis.hvals(`${this.#runs}:open`));
    const runs = await this.#findAll([...new Set([...latest, ...open])]);
    return runs.sort((a, b) => b.createdAt - a.createdAt);
  }

  async latestOf(schedule: string): Promise<RunRecord | undefined> {
    const runId = await fromStore(this.#redis.hget(`${this.#runs}:latest`, schedule));
    return runId ? this.find(runId) : undefined;
  }

  async remove(runId: string): Promise<void> {
    await this.#run(REMOVE, runId);
  }

  /** Removes the runs that ended before a time, but not the latest of one of these schedules. */
  async prune(endedBefore: number, schedules: string[]): Promise<void> {
    const latest = await fromStore(this.#redis.hgetall(`${this.#runs}:latest`));
    const kept = new Set(schedules.map((name) => latest[name]));
    const old = await fromStore(this.#redis.zrangebyscore(`${this.#runs}:ended`, 0, endedBefore));
    for (const runId of old) if (!kept.has(runId)) await this.remove(runId);
    const gone = Object.keys(latest).filter(
      (name) => !kept.has(latest[name]) && old.includes(latest[name] ?? ""),
    );
    if (gone.length > 0) await fromStore(this.#redis.hdel(`${this.#runs}:latest`, ...gone));
  }

  async #findAll(ids: string[]): Promise<RunRecord[]> {
    return (await Promise.all(ids.map((id) => this.find(id)))).flatMap((run) => run ?? []);
  }

  #run<Reply>(script: string, runId: string, ...args: (string | number)[]): Promise<Reply> {
    const reply = this.#redis.eval(script, 2, this.#runs, this.#leaves, runId, ...args);
    return fromStore(reply) as Promise<Reply>;
  }
}

function toArgument(value: object | undefined): string {
  return value ? JSON.stringify(value) : "";
}

function parseRecord(fields: string[][]): RunRecord | undefined {
  if (fields.length === 0) return undefined;
  const entries = fields.map(([field, json = ""]) => [field, JSON.parse(json)]);
  return runRecordSchema.parse(Object.fromEntries(entries));
}

function refuseUnknown(runId: string): never {
  throw new PromoteError("run_not_found", `The cluster has no run ${runId}. It may have expired.`);
}

function noRoom(): PromoteError {
  return new PromoteError("journal_full", "Redis has no room for more of the run's journal.");
}
