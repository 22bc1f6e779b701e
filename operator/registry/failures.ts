import { messageOf, PromoteError } from "../../core/error.ts";
import type { Problem } from "../revisions/verifier.ts";

const FIRST_RETRY_MS = 1000;
/** Nothing tells the operator when CI has pushed, so a resource that came first waits up to this. */
const LONGEST_RETRY_MS = 30_000;

export function retryAtAfter(earlierFailures: number): number {
  return Date.now() + Math.min(FIRST_RETRY_MS * 2 ** earlierFailures, LONGEST_RETRY_MS);
}

export function problemOf(error: unknown): Problem {
  const reason = error instanceof PromoteError ? error.code : "RegistryUnreachable";
  return { reason, message: messageOf(error) };
}
