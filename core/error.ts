import type { Kind } from "./reasons/define.ts";
import { isOfKind, type Reason, reasons } from "./reasons/index.ts";

/** A failure that the user can act on. Anything else that is thrown is a bug. */
export class PromoteError extends Error {
  readonly code: Reason;
  /** What to do about it. Defaults to the remedy that the reason table gives for the code. */
  readonly hint: string;

  constructor(code: Reason, message: string, options: { hint?: string; cause?: unknown } = {}) {
    super(message, { cause: options.cause });
    this.code = code;
    this.hint = options.hint ?? reasons[code].remedy;
  }
}

export function hasReason(error: unknown, code: Reason): error is PromoteError {
  return error instanceof PromoteError && error.code === code;
}

export function hasKind(error: unknown, ...kinds: Kind[]): error is PromoteError {
  return error instanceof PromoteError && isOfKind(error.code, ...kinds);
}

export function messageOf(error: unknown): string {
  // A connection that fails on every address of a host has no message of its own.
  if (error instanceof AggregateError && !error.message) return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
