import { type IncomingMessage, STATUS_CODES } from "node:http";
import { text } from "node:stream/consumers";
import { PromoteError } from "../error.ts";

interface Status {
  message?: string;
  details?: { name?: string };
}

/** An answer of the API server other than success. */
export class ApiError extends PromoteError {
  readonly status: number;
  /** Whether the answer is about one object. A 404 that is not means that its kind is unknown. */
  readonly namesObject: boolean;
  readonly retryAfterSeconds: number | undefined;

  static async from(response: IncomingMessage): Promise<ApiError> {
    const retryAfter = response.headers["retry-after"]?.match(/^\d+$/);
    const seconds = retryAfter ? Number(retryAfter[0]) : undefined;
    return new ApiError(response.statusCode ?? 0, await text(response), seconds);
  }

  constructor(status: number, body: string, retryAfterSeconds?: number) {
    const { message, details } = parseStatus(body);
    const code = status === 401 ? "unauthorized" : status === 403 ? "forbidden" : "api_error";
    super(code, `The API server answered ${status}: ${message || STATUS_CODES[status]}`);
    this.status = status;
    this.retryAfterSeconds = retryAfterSeconds;
    this.namesObject = Boolean(details?.name);
  }
}

export function isStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** For `.catch`: an object that does not exist becomes undefined. */
export function ignoreNotFound(error: unknown): undefined {
  if (isStatus(error, 404)) return undefined;
  throw error;
}

/** A proxy in front of the API server answers in text or HTML. */
function parseStatus(body: string): Status {
  try {
    return JSON.parse(body) ?? {};
  } catch {
    return { message: body.trim().split("\n")[0]?.slice(0, 200) };
  }
}
