import * as z from "zod";
import { hasReason, PromoteError } from "../error.ts";
import type { HarnessConnection, HarnessRequest } from "../leaf/connection.ts";
import {
  type Append,
  type NewSchedule,
  type RunRecord,
  type RunRequest,
  runRecordSchema,
  runRequestSchema,
  type Schedule,
  type Submission,
  scheduleSchema,
} from "./schema.ts";

const pageSchema = z.object({
  run: runRecordSchema,
  lines: z.array(z.string()),
  more: z.boolean(),
});

/** The harness's API for detached runs and schedules. It is `HarnessClient.jobs`. */
export class JobsClient {
  readonly #connection: HarnessConnection;

  constructor(connection: HarnessConnection) {
    this.#connection = connection;
  }

  /** Pins the bundle, and has the run's Job created. A refusal leaves nothing behind. */
  start(body: Submission): Promise<RunRecord> {
    return this.#ask(runRecordSchema, { method: "POST", path: "/workflows", body });
  }

  /** The newest first. */
  async list(): Promise<RunRecord[]> {
    const schema = z.object({ runs: z.array(runRecordSchema) });
    return (await this.#ask(schema, { method: "GET", path: "/workflows" })).runs;
  }

  async get(runId: string): Promise<RunRecord> {
    return (await this.journal(runId, 2 ** 31)).run;
  }

  requestOf(runId: string): Promise<RunRequest> {
    const query = { runId };
    return this.#ask(runRequestSchema, { method: "GET", path: "/workflows/request", query });
  }

  /** The journal's lines after the first `after`, and the record as it was when they were read. */
  async journal(runId: string, after = 0): Promise<{ run: RunRecord; lines: string[] }> {
    let lines: string[] = [];
    for (;;) {
      const query = { runId, after: after + lines.length };
      const page = await this.#ask(pageSchema, {
        method: "GET",
        path: "/workflows/journal",
        query,
      });
      lines = page.run.trimmed ? page.lines : lines.concat(page.lines);
      if (!page.more) return { run: page.run, lines };
    }
  }

  /** Asks a run to stop. It ends, and its leaves with it, whether or not its pod answers. */
  cancel(runId: string): Promise<RunRecord> {
    return this.#ask(runRecordSchema, { method: "DELETE", path: "/workflows", query: { runId } });
  }

  /** For a run's pod: makes `writer` the only one that may add to the journal of the Job's run. */
  claim(body: { job: string; writer: string }): Promise<RunRecord> {
    return this.#ask(runRecordSchema, { method: "POST", path: "/workflows/claim", body });
  }

  /** For a run's pod. Without lines, it is a sign of life. */
  append(body: Append): Promise<{ cancelled: boolean }> {
    const schema = z.object({ cancelled: z.boolean() });
    return this.#ask(schema, { method: "POST", path: "/workflows/journal", body });
  }

  /** By name. */
  async listSchedules(): Promise<Schedule[]> {
    const schema = z.object({ schedules: z.array(scheduleSchema) });
    return (await this.#ask(schema, { method: "GET", path: "/schedules" })).schedules;
  }

  createSchedule(body: NewSchedule): Promise<{ schedule: Schedule; cronJob: object }> {
    const schema = z.object({ schedule: scheduleSchema, cronJob: z.looseObject({}) });
    return this.#ask(schema, { method: "POST", path: "/schedules", body });
  }

  /** Gives its latest run, which goes on if it has not ended. */
  deleteSchedule(name: string): Promise<{ lastRun?: RunRecord }> {
    const schema = scheduleSchema.pick({ lastRun: true });
    return this.#ask(schema, { method: "DELETE", path: "/schedules", query: { name } });
  }

  async #ask<T>(schema: z.ZodType<T>, request: HarnessRequest): Promise<T> {
    try {
      return schema.parse(await this.#connection.json(request));
    } catch (error) {
      const isUnknownRoute =
        hasReason(error, "invalid_request") &&
        error.message.startsWith(`There is no ${request.method} `);
      if (!isUnknownRoute) throw error;
      const message = "This installation's harness has no detached runs and no schedules.";
      throw new PromoteError("not_installed", message, { hint: "Upgrade the chart." });
    }
  }
}
