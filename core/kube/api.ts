import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeConfig } from "@kubernetes/client-node";
import { messageOf, PromoteError } from "../error.ts";
import { ApiError, isStatus } from "./api-error.ts";
import { contextNameOf } from "./config.ts";
import type { KubeCluster } from "./config-file.ts";
import { Credentials } from "./credentials.ts";

export type Query = Record<string, string | string[] | undefined>;

export interface Request {
  method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  query?: Query;
  body?: unknown;
  contentType?: string;
}

export const APPLY_PATCH = "application/apply-patch+yaml";
export const MERGE_PATCH = "application/merge-patch+json";

const TIMEOUT_MS = 8000;
const ATTEMPTS = 4;
/** How often client-go comes back when it is told to. A longer wait would look like a hang. */
const MAX_WAITS = 10;
const MAX_WAIT_SECONDS = 60;

/**
 * The API server, for one namespace. client-node's generated clients are left out: they open a
 * connection for every call and have no deadline.
 */
export class KubeApi {
  readonly context?: string;
  readonly namespace: string;
  readonly server: string;
  readonly #credentials: Credentials;
  /** For messages: " through the proxy …", or nothing. */
  readonly #route: string;

  constructor(config: KubeConfig, namespace?: string) {
    this.#credentials = new Credentials(config);
    this.context = contextNameOf(config);
    const cluster: KubeCluster | null = config.getCurrentCluster();
    this.server = (cluster?.server ?? "").replace(/\/$/, "");
    const proxy = URL.parse(cluster?.proxyUrl || cluster?.environmentProxy || "");
    this.#route = proxy ? ` through the proxy ${proxy.host}` : "";
    this.namespace =
      namespace || config.getContextObject(config.currentContext)?.namespace || "default";
  }

  /** The path of a collection, an object or a subresource: `path("apps/v1", "deployments", name)`. */
  path(apiVersion: string, ...segments: string[]): string {
    const root = apiVersion === "v1" ? "/api/v1" : `/apis/${apiVersion}`;
    const rest = ["namespaces", this.namespace, ...segments].map(encodeURIComponent);
    return `${root}/${rest.join("/")}`;
  }

  url(path: string, query: Query = {}): URL {
    const url = new URL(this.server + path);
    for (const [key, values] of Object.entries(query)) {
      for (const value of [values ?? []].flat()) url.searchParams.append(key, value);
    }
    return url;
  }

  /** Makes a JSON request, and repeats it after a passing failure where that is safe. */
  async request<T>(path: string, request: Request = {}): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      try {
        const response = await this.withCredentials((options) =>
          // The time starts here, after a login that may have waited for a person.
          this.#send(path, request, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }),
        );
        return JSON.parse(await text(response));
      } catch (error) {
        if (attempt === ATTEMPTS || !canRetry(error, request)) throw this.explain(error);
        await sleep(50 * 3 ** attempt);
      }
    }
  }

  /** Starts a request, and gives its body as a stream once the server has accepted it. */
  open(path: string, request: Request, signal: AbortSignal): Promise<IncomingMessage> {
    const send = (options: RequestOptions) => this.#send(path, request, { ...options, signal });
    return this.withCredentials(send, signal);
  }

  /**
   * Calls `send`, and again where the server has refused without acting: once with new credentials
   * after a 401, and after the time that a Retry-After asks for.
   */
  async withCredentials<T>(
    send: (options: RequestOptions) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    let hasRenewed = false;
    for (let waits = 0; ; ) {
      const options = await this.#credentials.current();
      try {
        return await send(options);
      } catch (error) {
        const seconds = isStatus(error, 429, 503) ? error.retryAfterSeconds : undefined;
        if (isStatus(error, 401) && !hasRenewed) {
          hasRenewed = true;
          this.#credentials.markRefused(options);
        } else if (seconds !== undefined && seconds <= MAX_WAIT_SECONDS && waits < MAX_WAITS) {
          waits += 1;
          await sleep(seconds * 1000, undefined, { signal });
        } else {
          throw error;
        }
      }
    }
  }

  /** Turns a transport's error into one with a remedy. */
  explain(error: unknown): PromoteError {
    if (error instanceof PromoteError) return error;
    const timedOut = error instanceof Error && error.name === "AbortError";
    const cause = timedOut ? "no answer in time" : messageOf(error);
    const message = `Cannot reach ${this.server}${this.#route}: ${cause}`;
    return new PromoteError("cluster_unreachable", message);
  }

  async #send(path: string, request: Request, options: RequestOptions): Promise<IncomingMessage> {
    const { method = "GET", query, body, contentType = "application/json" } = request;
    const url = this.url(path, query);
    const headers = { ...options.headers, accept: "application/json", "content-type": contentType };
    const client = url.protocol === "https:" ? https : http;
    const outgoing = client.request(url, { ...options, method, headers });
    // Later errors also reach the response, where the caller sees them.
    outgoing.on("error", () => {});
    // Given a string, Node would encode the headers along with it, a second time.
    outgoing.end(body === undefined ? undefined : Buffer.from(JSON.stringify(body)));
    const { signal } = options;
    const [response] = (await once(outgoing, "response", { signal })) as [IncomingMessage];
    if ((response.statusCode ?? 0) >= 300) throw await ApiError.from(response);
    return response;
  }
}

function canRetry(error: unknown, { method }: Request): boolean {
  // `withCredentials` has already waited as long as it will.
  if (isStatus(error, 429, 503) && error.retryAfterSeconds !== undefined) return false;
  if (isStatus(error, 429)) return true;
  if (method === "POST") return false;
  // A reset is mostly a kept-alive connection that the other side had closed.
  return isStatus(error, 500, 502, 503, 504) || (error as { code?: string }).code === "ECONNRESET";
}
