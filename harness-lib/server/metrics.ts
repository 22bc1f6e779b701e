import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "@prometheus-io/client";
import type { LeafSummary } from "../../core/leaf/result.ts";

export type Metrics = ReturnType<typeof createMetrics>;

export function createMetrics() {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const metric = (name: string, help: string, ...labelNames: string[]) => ({
    name: `promote_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const buckets = [0.1, 1, 5, 15, 60, 300, 900, 3600];
  const ended = new Counter(
    metric("leaves_total", "Leaves that ended.", "pool", "status", "reason"),
  );
  const tokens = new Counter(metric("leaf_tokens_total", "Tokens that leaves used.", "kind"));
  const cost = new Counter(
    metric("leaf_cost_usd_total", "The cost of leaves whose cost is known."),
  );
  const waited = new Histogram({
    ...metric("leaf_queue_seconds", "Time until a pod.", "pool"),
    buckets,
  });
  const ran = new Histogram({ ...metric("leaf_run_seconds", "Time in a pod.", "pool"), buckets });
  return {
    registry,
    open: new Gauge(metric("leaves_open", "Queued and running leaves, of all replicas.", "pool")),
    refused: new Counter(metric("requests_refused_total", "Refused requests.", "reason")),
    webhooks: new Counter(metric("webhooks_total", "Webhook messages and retries.", "outcome")),
    spentToday: new Gauge(
      metric("spent_today_usd", "What all replicas have counted against today's limit."),
    ),
    dailyLimit: new Gauge(metric("daily_limit_usd", "What may be spent in a day.")),
    gatewayRefusals: new Counter(
      metric("gateway_refusals_total", "Model calls that the gateway itself answered.", "why"),
    ),
    countEnd({ pool, status, reason = "", usage, queuedAt, startedAt }: LeafSummary): void {
      ended.inc({ pool, status, reason });
      tokens.inc({ kind: "input" }, usage.inputTokens);
      tokens.inc({ kind: "output" }, usage.outputTokens);
      tokens.inc({ kind: "cache_read" }, usage.cacheReadTokens);
      tokens.inc({ kind: "cache_write" }, usage.cacheWriteTokens);
      cost.inc(usage.costUsd ?? 0);
      if (!startedAt) return;
      waited.observe({ pool }, (Date.parse(startedAt) - Date.parse(queuedAt)) / 1000);
      ran.observe({ pool }, (Date.now() - Date.parse(startedAt)) / 1000);
    },
  };
}
