import type { ServerResponse } from "node:http";

const ANSWERS = {
  token: { status: 401, type: "authentication_error" },
  path: { status: 404, type: "not_found_error" },
  /** Not 404, on which Claude Code tries older models. */
  model: { status: 403, type: "permission_error" },
  feature: { status: 403, type: "permission_error" },
  malformed: { status: 400, type: "invalid_request_error" },
  too_large: { status: 413, type: "request_too_large" },
  /** Of all answers, this is the one on which Claude Code gives up at once. */
  stopped: { status: 429, type: "rate_limit_error" },
  turns: { status: 429, type: "rate_limit_error" },
  /** The provider cannot be reached, or broke off. */
  failed: { status: 502, type: "api_error" },
} as const;

/** An answer that comes from the gateway, and not from the provider. */
export class Refusal extends Error {
  readonly why: keyof typeof ANSWERS;

  constructor(why: Refusal["why"], message: string) {
    super(message);
    this.why = why;
  }
}

export function sendRefusal(response: ServerResponse, { why, message }: Refusal): void {
  const { status, type } = ANSWERS[why];
  response
    .writeHead(status, {
      "content-type": "application/json",
      "x-should-retry": String(why === "failed"),
    })
    .end(JSON.stringify({ type: "error", error: { type, message } }));
}
