import { setTimeout as sleep } from "node:timers/promises";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { Progress } from "./progress.ts";

/** Most leaves start at once, and need no word about the line. */
const FIRST_MS = 500;
/** In a log each change is a line of its own. */
const EVERY_MS = { terminal: 1000, log: 10_000 };

/** Shows where a leaf stands in the line, for as long as it waits or until it is stopped. */
export function showPlace(harness: Pick<HarnessClient, "status">, sessionId: string) {
  const progress = new Progress();
  const stopped = new AbortController();
  const { signal } = stopped;
  const follow = async () => {
    await sleep(FIRST_MS, undefined, { signal });
    for (;;) {
      const { status, place, pool } = await harness.status(sessionId);
      if (signal.aborted || status !== "queued") return;
      if (place) progress.show(`waiting: place ${place} in the line of the pool "${pool}"`);
      await sleep(EVERY_MS[process.stderr.isTTY ? "terminal" : "log"], undefined, { signal });
    }
  };
  // A harness that cannot be reached also fails the wait for the result, which says so.
  follow().catch(() => {});
  const stop = () => {
    stopped.abort();
    progress.clear();
  };
  return { clear: () => progress.clear(), stop, [Symbol.dispose]: stop };
}
