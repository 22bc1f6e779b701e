import { hasEnded, type LeafResult } from "../../core/leaf/result.ts";
import { OUTAGE_MS, throughOutage } from "../../core/outage.ts";
import type { Services } from "./services.ts";

// How callers wait for a leaf's result, and follow its transcript.

/** A message can be lost, so those who wait also look for themselves. */
const POLL_MS = 5000;
/** However many wait for a result, they look about so often in a second between them. */
const POLLS_PER_SECOND = 100;

/** How many callers wait for a result in this process. */
let waiters = 0;

export async function waitForEnd(
  services: Services,
  sessionId: string,
  signal: AbortSignal,
  until = Infinity,
) {
  let result: LeafResult | undefined;
  waiters += 1;
  const pollMs = Math.max(POLL_MS, (waiters * 1000) / POLLS_PER_SECOND);
  try {
    for await (const _ of changesOf(services, `stopping:${sessionId}`, signal, until, pollMs)) {
      result = await throughOutage(() => services.records.result(sessionId), {
        signal,
        forMs: Math.min(OUTAGE_MS, until - Date.now()),
      });
      if (hasEnded(result)) return result;
    }
  } finally {
    waiters -= 1;
  }
  signal.throwIfAborted();
  return result as LeafResult;
}

export async function* transcript(
  services: Services,
  sessionId: string,
  after: number,
  follow: boolean,
  signal: AbortSignal,
) {
  const { records } = services;
  let last = after;
  for await (const _ of changesOf(services, `leaf:${sessionId}`, signal, follow ? Infinity : 0)) {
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

/** Yields at once, and then whenever that event may have happened since the last time. */
async function* changesOf(
  { changes }: Services,
  event: string,
  signal: AbortSignal,
  until: number,
  pollMs = POLL_MS,
) {
  do {
    const { promise: changed, resolve: wake } = Promise.withResolvers<void>();
    const onAbort = () => wake();
    const timer = setTimeout(wake, Math.max(0, Math.min(pollMs, until - Date.now())));
    signal.addEventListener("abort", onAbort);
    changes.on(event, wake);
    try {
      yield;
      if (Date.now() < until && !signal.aborted) await changed;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", onAbort);
      changes.off(event, wake);
    }
  } while (Date.now() < until && !signal.aborted);
}
