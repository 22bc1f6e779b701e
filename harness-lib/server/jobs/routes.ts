import * as z from "zod";
import { MiB } from "../../../core/bundle/limits.ts";
import {
  appendSchema,
  MAX_EVENT_BYTES,
  MAX_REQUEST_BYTES,
  newScheduleSchema,
  runIdSchema,
  scheduleNameSchema,
  submissionSchema,
} from "../../../core/jobs/schema.ts";
import { type ApiRequest, parse, type Route } from "../request.ts";
import { appendToRun, cancelRun, type JobServices, startRun } from "./runs.ts";
import { createSchedule, deleteSchedule, listSchedules } from "./schedules.ts";
import type { Supervisor } from "./supervisor.ts";

const runQuery = z.object({ runId: runIdSchema });
const pageQuery = runQuery.extend({ after: z.coerce.number().int().min(0).default(0) });
const listQuery = z.object({ limit: z.coerce.number().int().min(1).max(100_000).default(500) });
const claimBody = z.object({ job: z.string().min(1), writer: z.string().min(1) });

/** The API for detached runs and schedules. */
export function jobRoutes(services: JobServices, supervisor: Supervisor): Record<string, Route> {
  const { runs } = services;
  return {
    "POST /workflows": route(
      ({ body }) => startRun(services, parse(submissionSchema, body)),
      MAX_REQUEST_BYTES + MiB,
    ),
    "GET /workflows": route(async ({ query }) => ({
      runs: await runs.list(parse(listQuery, query).limit),
    })),
    "DELETE /workflows": route(({ query }) => cancelRun(services, parse(runQuery, query).runId)),
    "GET /workflows/request": route(({ query }) => runs.request(parse(runQuery, query).runId)),
    "GET /workflows/journal": route(({ query }) => {
      const { runId, after } = parse(pageQuery, query);
      return runs.page(runId, after);
    }),
    "POST /workflows/claim": route(({ body }) => {
      const { job, writer } = parse(claimBody, body);
      return supervisor.claim(job, writer);
    }),
    // As a JSON string, a line can be twice as long.
    "POST /workflows/journal": route(
      ({ body }) => appendToRun(services, parse(appendSchema, body)),
      2 * MAX_EVENT_BYTES + 8 * MiB,
    ),
    "GET /schedules": route(async () => ({ schedules: await listSchedules(services) })),
    "POST /schedules": route(
      ({ body }) => createSchedule(services, parse(newScheduleSchema, body)),
      MAX_REQUEST_BYTES + MiB,
    ),
    "DELETE /schedules": route(({ query }) =>
      deleteSchedule(services, parse(z.object({ name: scheduleNameSchema }), query).name),
    ),
  };
}

function route(answer: (request: ApiRequest) => Promise<object>, maxBodyBytes?: number): Route {
  const respond: Route = async (_, request) => ({ json: await answer(request) });
  return Object.assign(respond, { maxBodyBytes });
}
