import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubeConfig } from "@kubernetes/client-node";
import { messageOf, PromoteError } from "../error.ts";
import { VERSION } from "../versions.ts";
import { ApiError, isStatus } from "./api-error.ts";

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

/**
 * The API server, for one namespace. client-node supplies the credentials, TLS and proxy. Its
 * generated clients are left out: they open a connection for every call and have no deadline.
 */
export class KubeApi {
  readonly namespace: string;
  readonly server: string;
  readonly #config: KubeConfig;
  #credentials?: Promise<RequestOptions>;

  constructor(config: KubeConfig, namespace?: string) {
    this.#config = config;
    this.server = (config.getCurrentCluster()?.server ?? "").replace(/\/$/, "");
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
        const response = await this.open(path, request, AbortSignal.timeout(TIMEOUT_MS));
        return JSON.parse(await text(response));
      } catch (error) {
        if (attempt === ATTEMPTS || !canRetry(error, request)) throw this.explain(error);
        await sleep(50 * 3 ** attempt);
      }
    }
  }

  /** Starts a request, and gives its body as a stream once the server has accepted it. */
  async open(path: string, request: Request, signal: AbortSignal): Promise<IncomingMessage> {
    const { method = "GET", query, body, contentType = "application/json" } = request;
    const url = this.url(path, query);
    const options = await this.credentials();
    const headers = { ...options.headers, accept: "application/json", "content-type": contentType };
    const client = url.protocol === "https:" ? https : http;
    const outgoing = client.request(url, { ...options, method, headers, signal });
    // Later errors also reach the response, where the caller sees them.
    outgoing.on("error", () => {}).end(JSON.stringify(body));
    const [response] = (await once(outgoing, "response")) as [IncomingMessage];
    const status = response.statusCode ?? 0;
    if (status >= 300) throw new ApiError(status, await text(response));
    return response;
  }

  /** Concurrent callers share one look-up, or each would start the credential plugin. */
  credentials(): Promise<RequestOptions> {
    this.#credentials ??= this.#loadCredentials().finally(() => {
      this.#credentials = undefined;
    });
    return this.#credentials;
  }

  /** Turns a transport's error into one with a remedy. */
  explain(error: unknown): PromoteError {
    if (error instanceof PromoteError) return error;
    const timedOut = error instanceof Error && error.name === "AbortError";
    const cause = timedOut ? "no answer in time" : messageOf(error);
    return new PromoteError("cluster_unreachable", `Cannot reach ${this.server}: ${cause}`);
  }

  async #loadCredentials(): Promise<RequestOptions> {
    const options: RequestOptions = { headers: { "user-agent": `promote/${VERSION}` } };
    try {
      await this.#config.applyToHTTPSOptions(options);
    } catch (error) {
      const message = `Cannot get credentials from the kubeconfig: ${messageOf(error).trim()}`;
      throw new PromoteError("unauthorized", message);
    }
    // client-node keeps one agent for the cluster, and offers no option for this.
    Object.assign(options.agent ?? {}, { keepAlive: true });
    return options;
  }
}

function canRetry(error: unknown, { method }: Request): boolean {
  if (isStatus(error, 429)) return true;
  if (method === "POST") return false;
  // A reset is mostly a kept-alive connection that the other side had closed.
  return isStatus(error, 500, 502, 503, 504) || (error as { code?: string }).code === "ECONNRESET";
}
