import { setTimeout as sleep } from "node:timers/promises";
import { hasKind } from "./error.ts";

/**
 * How long running leaves and their clients wait for Redis or the API server: the two minutes that
 * either may be away, and time to find it again. core/sandbox/main.sh has the same figure.
 */
export const OUTAGE_MS = 180_000;
const RETRY_MS = 500;

export interface OutageOptions {
  signal?: AbortSignal;
  forMs?: number;
  /** False lets the process exit in the meantime. */
  ref?: boolean;
}

/** Repeats a step while a service is away or cannot work. When the time is up, it throws its error. */
export async function throughOutage<T>(
  step: () => Promise<T>,
  { signal, forMs = OUTAGE_MS, ref = true }: OutageOptions = {},
): Promise<T> {
  const until = Date.now() + forMs;
  for (;;) {
    try {
      return await step();
    } catch (error) {
      if (!hasKind(error, "unreachable", "service") || Date.now() >= until) throw error;
    }
    await sleep(RETRY_MS, undefined, { signal, ref }).catch(() => signal?.throwIfAborted());
  }
}

/** Takes a step that tidies up. If that fails it throws, and goes on trying in the background. */
export async function nowOrLater(step: () => Promise<unknown>): Promise<void> {
  try {
    await step();
  } catch (error) {
    throughOutage(step, { ref: false }).catch(() => {});
    throw error;
  }
}
