import { once } from "node:events";
import * as z from "zod";
import { digestSchema } from "../../core/digest.ts";
import { envelopeSchema, sessionIdSchema } from "../../core/leaf/envelope.ts";
import { shortTextSchema } from "../../core/leaf/labels.ts";
import { probeSchema } from "../../core/leaf/pool-needs.ts";
import { hasEnded, type LeafResult } from "../../core/leaf/result.ts";
import { usageQuerySchema } from "../../core/leaf/usage-report.ts";
import { OUTAGE_MS, throughOutage } from "../../core/outage.ts";
import { unpin } from "../../core/store/pins.ts";
import { unpack } from "../files/archive.ts";
import { openForCases } from "../leaf/execute.ts";
import { probePool } from "../pool/probe.ts";
import { MAX_SUBMISSION_BYTES, refuseLargeEnvelope } from "./body.ts";
import { describeLeaf, listLeaves, listQuerySchema, loadOfPools } from "./reports.ts";
import { type ApiRequest, parse, type Route } from "./request.ts";
import type { Services } from "./services.ts";
import { stopLeaf } from "./stop-leaf.ts";
import { submit } from "./submit.ts";

const POLL_MS = 5000;

const count = (most: number) => z.coerce.number().int().min(0).max(most);
const leafQuery = z.object({ sessionId: sessionIdSchema });
const statusQuery = leafQuery.extend({ wait: count(300).default(0) });
const eventsQuery = leafQuery.extend({
  after: count(1e6).default(0),
  follow: z.stringbool().default(true),
});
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
    return { json: await waitForEnd(services, sessionId, signal, Date.now() + wait * 1000) };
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

  async "POST /probes"({ pods }, { body }) {
    return { json: await probePool(pods, parse(probeSchema, body)) };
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

async function waitForEnd(
  services: Services,
  sessionId: string,
  signal: AbortSignal,
  until = Infinity,
) {
  let result: LeafResult | undefined;
  for await (const _ of changesOf(services, sessionId, signal, until)) {
    result = await throughOutage(() => services.records.result(sessionId), {
      signal,
      forMs: Math.min(OUTAGE_MS, until - Date.now()),
    });
    if (hasEnded(result)) return result;
  }
  signal.throwIfAborted();
  return result as LeafResult;
}

async function* transcript(
  services: Services,
  sessionId: string,
  after: number,
  follow: boolean,
  signal: AbortSignal,
) {
  const { records } = services;
  let last = after;
  for await (const _ of changesOf(services, sessionId, signal, follow ? Infinity : 0)) {
    const { summary } = await records.read(sessionId, "summary");
    const events = await records.events(sessionId, last);
    last += events.length;
    // With no event this is a blank line, which keeps proxies from closing the stream.
    const lines = `${events.map((event) => JSON.stringify(event)).join("\n")}\n`;
    // JSON leaves these as they are, and Node's readline breaks a line at them.
    yield lines.replaceAll("\u2028", "\\u2028").replaceAll("\u2029", "\\u2029");
    if (!summary || hasEnded(summary)) return;
  }
}

/** Yields at once, and then whenever the leaf may have changed since the last time. */
async function* changesOf(
  { changes }: Services,
  sessionId: string,
  signal: AbortSignal,
  until: number,
) {
  do {
    const round = new AbortController();
    signal.addEventListener("abort", () => round.abort(), { signal: round.signal });
    const timer = setTimeout(
      () => round.abort(),
      Math.max(0, Math.min(POLL_MS, until - Date.now())),
    );
    const changed = once(changes, `leaf:${sessionId}`, { signal: round.signal }).catch(() => {});
    try {
      yield;
      if (Date.now() < until && !signal.aborted) await changed;
    } finally {
      clearTimeout(timer);
      round.abort();
    }
  } while (Date.now() < until && !signal.aborted);
}
