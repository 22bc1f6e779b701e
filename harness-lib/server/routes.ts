import * as z from "zod";
import { digestSchema } from "../../core/digest.ts";
import { envelopeSchema, sessionIdSchema } from "../../core/leaf/envelope.ts";
import { labelsSchema, shortTextSchema } from "../../core/leaf/labels.ts";
import { probeSchema } from "../../core/leaf/pool-needs.ts";
import { hasEnded } from "../../core/leaf/result.ts";
import { usageQuerySchema } from "../../core/leaf/usage-report.ts";
import { nameSchema } from "../../core/lockfile.ts";
import { unpin } from "../../core/store/pins.ts";
import { probeRequest, requestPod } from "../../core/store/pod-requests.ts";
import { unpack } from "../files/archive.ts";
import { openForCases } from "../leaf/execute.ts";
import { probePool } from "../pool/probe.ts";
import { MAX_SUBMISSION_BYTES, refuseLargeEnvelope } from "./body.ts";
import { transcript, waitForEnd } from "./follow.ts";
import { describeLeaf, findOpen, listLeaves, listQuerySchema, loadOfPools } from "./reports.ts";
import { type ApiRequest, parse, type Route } from "./request.ts";
import type { Services } from "./services.ts";
import { stopLeaf, stopLeaves } from "./stop-leaf.ts";
import { submit } from "./submit.ts";

const count = (most: number) => z.coerce.number().int().min(0).max(most);
const leafQuery = z.object({ sessionId: sessionIdSchema });
const statusQuery = leafQuery.extend({ wait: count(300).default(0) });
const eventsQuery = leafQuery.extend({
  after: count(1e6).default(0),
  follow: z.stringbool().default(true),
});
const cancelSchema = z
  .strictObject({
    configRef: digestSchema,
    bundle: nameSchema,
    run: sessionIdSchema,
    labels: labelsSchema.refine((labels) => Object.keys(labels).length > 0, "must not be empty"),
  })
  .partial()
  .refine((filter) => Object.keys(filter).length > 0, "give a configRef, bundle, run or labels");
const submitQuery = z.object({ submittedBy: shortTextSchema.optional() });
const casesQuery = z.object({ configRef: digestSchema });
const pinQuery = z.object({
  configRef: digestSchema,
  pool: z.string().optional(),
  holder: sessionIdSchema.transform((holder) => `client:${holder}`),
  seconds: count(3600).min(1).default(300),
});

export const routes: Record<string, Route | undefined> = {
  "POST /runs": Object.assign(postRun, { maxBodyBytes: MAX_SUBMISSION_BYTES }),

  async "GET /runs/status"(services, { query, signal }) {
    const { sessionId, wait } = parse(statusQuery, query);
    const result = await waitForEnd(services, sessionId, signal, Date.now() + wait * 1000);
    if (wait === 0) await services.line.addPlaces([result]);
    return { json: result };
  },

  async "GET /runs/events"(services, { query, signal }) {
    const { sessionId, after, follow } = parse(eventsQuery, query);
    await services.records.result(sessionId);
    return { lines: transcript(services, sessionId, after, follow, signal) };
  },

  async "GET /runs/outputs"({ records }, { query }) {
    const { sessionId } = parse(leafQuery, query);
    await records.result(sessionId);
    const { outputFiles } = await records.read(sessionId, "outputFiles");
    const files = (outputFiles ? await unpack(outputFiles) : []).map(
      ({ path, data, executable }) => ({ path, base64: data.toString("base64"), executable }),
    );
    return { json: { files } };
  },

  async "DELETE /runs"(services, { query }) {
    const { sessionId } = parse(leafQuery, query);
    await stopLeaf(services, sessionId, "cancelled");
    return { json: await services.records.result(sessionId) };
  },

  async "POST /runs/cancel"(services, { body }) {
    const leaves = await findOpen(services, parse(cancelSchema, body));
    const idsOf = (status: string) =>
      leaves.filter((leaf) => leaf.status === status).map(({ sessionId }) => sessionId);
    // The running ones go last, or their pods would pass to those that are still to be cancelled.
    await stopLeaves(services, idsOf("queued"), "cancelled");
    await stopLeaves(services, idsOf("running"), "cancelled");
    const now = await services.records.summariesOf(leaves.map(({ sessionId }) => sessionId));
    return { json: { leaves: now.map(({ sessionId, status }) => ({ sessionId, status })) } };
  },

  async "GET /runs"(services, { query }) {
    return { json: await listLeaves(services, parse(listQuerySchema, query)) };
  },

  async "GET /runs/details"(services, { query }) {
    return { json: await describeLeaf(services, parse(leafQuery, query).sessionId) };
  },

  async "GET /queue"(services) {
    return { json: { pools: await loadOfPools(services) } };
  },

  async "GET /usage"({ ledger }, { query }) {
    return { json: await ledger.report(parse(usageQuerySchema, query)) };
  },

  async "GET /cases"(services, { query }) {
    const { manifest } = await openForCases(services, parse(casesQuery, query).configRef);
    return { json: { cases: manifest.evals ?? [] } };
  },

  async "POST /probes"({ pods, store }, { body }) {
    const probe = parse(probeSchema, body);
    // This starts a pod in an elastic pool, for the caller's next try.
    const isEmpty = !pods.ready().some(({ pool }) => pool === probe.pool);
    if (isEmpty) await requestPod(store, probeRequest(probe.pool));
    return { json: await probePool(pods, probe) };
  },

  async "PUT /pins"({ admission }, { query }) {
    const { seconds, ...pin } = parse(pinQuery, query);
    return { json: await admission.admit({ ...pin, ttlMs: seconds * 1000 }) };
  },

  async "DELETE /pins"({ store }, { query }) {
    const { configRef, pool = "default", holder } = parse(pinQuery, query);
    await unpin(store, { digest: configRef, pool }, holder);
    return { json: {} };
  },
};

async function postRun(services: Services, { query, body, signal }: ApiRequest) {
  refuseLargeEnvelope(body);
  const envelope = parse(envelopeSchema, body);
  const submitted = await submit(services, envelope, parse(submitQuery, query).submittedBy);
  const json = envelope.async ? submitted : await waitForEnd(services, envelope.sessionId, signal);
  return { status: hasEnded(json) ? 200 : 202, json };
}
