/** A model call that failed. It has no status if the provider sent no response. */
export interface Failure {
  status?: number;
  headers?: Record<string, string>;
  message: string;
  /** Whether Pi takes the message for that of a passing error. */
  soundsPassing: boolean;
}

const BUSY_STATUSES = [429, 503, 529];
/** For errors that come in the middle of an answer, after the status. */
const BUSY_MESSAGE = /rate.?limit|too many requests|overloaded|throttl|capacity/i;
const WRONG_SETTINGS = [401, 403, 404];

/** As many as Claude Code makes. They take two to three minutes. */
const RETRIES = 10;
/** For an endpoint that cannot be reached and never has been, which is more likely wrong than down. */
const RETRIES_IF_NEVER_REACHED = 3;
const FIRST_WAIT_MS = 500;
const LONGEST_WAIT_MS = 30_000;
const LONGEST_RETRY_AFTER_MS = 300_000;

/** Decides, for one model call, which failures are tried again and when. */
export class RetryPolicy {
  #waits = 0;
  #faults = 0;

  /** Gives the milliseconds to wait, or nothing to give up. A busy provider is never given up on. */
  next(failure: Failure, everReached: boolean): number | undefined {
    if (!isPassing(failure)) return undefined;
    const retries = failure.status || everReached ? RETRIES : RETRIES_IF_NEVER_REACHED;
    if (!isBusy(failure) && ++this.#faults > retries) return undefined;
    const wait = Math.min(FIRST_WAIT_MS * 2 ** this.#waits++, LONGEST_WAIT_MS);
    // Leaves that were refused together should not come back together.
    return Math.max(wait * (1 + Math.random() / 4), retryAfter(failure));
  }
}

function isPassing({ status = 0, soundsPassing }: Failure): boolean {
  if (WRONG_SETTINGS.includes(status)) return false;
  return status >= 500 || [408, 409, 429].includes(status) || soundsPassing;
}

function isBusy({ status = 0, message }: Failure): boolean {
  return BUSY_STATUSES.includes(status) || BUSY_MESSAGE.test(message);
}

/** The header holds seconds or a date. */
function retryAfter({ headers }: Failure): number {
  const value = headers?.["retry-after"] ?? "0";
  const ms = Number.isNaN(Number(value)) ? Date.parse(value) - Date.now() : Number(value) * 1000;
  return Math.min(ms || 0, LONGEST_RETRY_AFTER_MS);
}
