import { backoffMs } from "../queue.ts";
import type { Problem } from "../revisions/verifier.ts";

/** What has failed in one pod, by subject, and when each may be tried again. */
export class Failures {
  readonly #failures = new Map<string, { problem: Problem; attempts: number; retryAt: number }>();

  problem(subject: string): Problem | undefined {
    return this.#failures.get(subject)?.problem;
  }

  isDue(subject: string, now: number): boolean {
    return (this.#failures.get(subject)?.retryAt ?? 0) <= now;
  }

  retryTimes(): number[] {
    return [...this.#failures.values()].map(({ retryAt }) => retryAt);
  }

  /** Says whether the cause is a new one. */
  add(subject: string, problem: Problem): boolean {
    const last = this.#failures.get(subject);
    const attempts = (last?.attempts ?? 0) + 1;
    // Keep the first wording: a message that names a temporary file would rewrite status each time.
    const kept = last?.problem.reason === problem.reason ? last.problem : problem;
    this.#failures.set(subject, {
      problem: kept,
      attempts,
      retryAt: Date.now() + backoffMs(attempts + 1),
    });
    return kept === problem;
  }

  clear(matches: (subject: string) => boolean): void {
    for (const subject of this.#failures.keys())
      if (matches(subject)) this.#failures.delete(subject);
  }

  retryNow(): void {
    for (const failure of this.#failures.values()) failure.retryAt = 0;
  }
}
