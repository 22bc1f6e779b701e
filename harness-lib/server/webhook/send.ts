import { createHmac } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { digestOf, hexOf } from "../../../core/digest.ts";
import { messageOf } from "../../../core/error.ts";
import type { Services } from "../services.ts";
import type { WebhookSettings } from "./settings.ts";

const AT_ONCE = 16;
const POLL_MS = 1000;
const TIMEOUT_SECONDS = 15;
const LONGEST_PAUSE_SECONDS = 3600;
const GIVE_UP_SECONDS = 3 * 86_400;

type Sender = Pick<Services, "outbox" | "log" | "metrics">;

/** Sends what the outbox holds until `signal` aborts. No leaf ever waits for this. */
export async function sendWebhooks(
  services: Sender,
  webhook: WebhookSettings,
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    const sent = await sendDue(services, webhook).catch((error) => {
      services.log.warn(messageOf(error));
    });
    if (!sent) await sleep(POLL_MS, undefined, { signal }).catch(() => {});
  }
}

/** The headers of Standard Webhooks 1.0. `secret` is in base64. */
export function signatureHeaders(secret: string, id: string, seconds: number, body: string) {
  const hmac = createHmac("sha256", Buffer.from(secret, "base64"));
  return {
    "webhook-id": id,
    "webhook-timestamp": String(seconds),
    "webhook-signature": `v1,${hmac.update(`${id}.${seconds}.${body}`).digest("base64")}`,
  };
}

/** Says whether any message arrived. */
async function sendDue(services: Sender, webhook: WebhookSettings): Promise<boolean> {
  const { outbox, log, metrics } = services;
  const { messages, refused } = await outbox.take(AT_ONCE, 4 * TIMEOUT_SECONDS);
  if (refused > 0) {
    metrics.webhooks.inc({ outcome: "dropped" }, refused);
    log.error(`The webhook's outbox is full. ${refused} messages were dropped.`);
  }
  const arrived = await Promise.all(messages.map((body) => attempt(services, webhook, body)));
  return arrived.includes(true);
}

async function attempt(services: Sender, webhook: WebhookSettings, body: string): Promise<boolean> {
  const { outbox, log, metrics } = services;
  const id = `msg_${hexOf(digestOf(body)).slice(0, 32)}`;
  const problem = await post(webhook, id, body);
  const ageSeconds = (Date.now() - Date.parse(JSON.parse(body).timestamp)) / 1000;
  const isRetried = problem !== undefined && ageSeconds < GIVE_UP_SECONDS;
  // Pausing for as long as the message is old doubles the pause each time.
  const pause = Math.min(Math.max(1, ageSeconds), LONGEST_PAUSE_SECONDS) * (1 + Math.random() / 4);
  await (isRetried ? outbox.postpone(body, Math.round(pause)) : outbox.remove(body));
  const failure = isRetried ? "retried" : "dropped";
  metrics.webhooks.inc({ outcome: problem ? failure : "delivered" });
  if (problem) log.warn({ id }, `The webhook failed, and the message is ${failure}: ${problem}`);
  return !problem;
}

/** Gives what went wrong, if anything did. */
async function post({ url, secret }: WebhookSettings, id: string, body: string) {
  const signature = signatureHeaders(secret, id, Math.floor(Date.now() / 1000), body);
  try {
    const response = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json", ...signature },
      body,
      redirect: "manual",
      signal: AbortSignal.timeout(TIMEOUT_SECONDS * 1000),
    });
    await response.body?.cancel();
    return response.ok ? undefined : `it answered ${response.status}.`;
  } catch (error) {
    return messageOf((error as Error).cause ?? error);
  }
}
