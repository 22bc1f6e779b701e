import type * as z from "zod";
import { PromoteError } from "../../core/error.ts";
import { invalidConfigRef } from "../leaf/admit.ts";
import type { Services } from "./services.ts";

export interface ApiRequest {
  query: Record<string, string>;
  body: unknown;
  /** Aborts when the caller goes away, or the replica does. */
  signal: AbortSignal;
}

export type ApiResponse = { status?: number; json: object } | { lines: AsyncIterable<string> };

export interface Route {
  (services: Services, request: ApiRequest): Promise<ApiResponse>;
  /** For a body that may be larger than an envelope. */
  maxBodyBytes?: number;
}

export function parse<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(input, { reportInput: true });
  if (!error) return data;
  const bad = error.issues.find(({ path, code }) => path[0] === "configRef" && code !== "custom");
  if (bad) throw invalidConfigRef(bad.input ?? null);
  const problems = error.issues.map(
    ({ path, message }) => `${path.join(".") || "envelope"}: ${message}`,
  );
  throw new PromoteError("invalid_request", problems.join("; ").slice(0, 1000));
}
