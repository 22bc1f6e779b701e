import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { hasReason, PromoteError } from "../error.ts";
import { Authorizer } from "./auth.ts";
import { chooseChallenge } from "./challenge.ts";
import { Connections, type HttpOptions, type HttpRequest, type HttpResponse } from "./http.ts";
import { parseJson } from "./json.ts";
import type { Login } from "./login.ts";
import { DOCKER_HUB, type RepositoryName } from "./name.ts";

/** How a repository may be reached. The CLI and the operator each have their own rules. */
export interface Access extends HttpOptions {
  plainHttp?: boolean;
  login?(): Promise<Login | undefined>;
  /**
   * Throws unless a host other than the registry's may be asked. `withLogin` says that it is a token
   * server, which would get the login. Any other gets no credential.
   */
  checkOtherHost(url: URL, withLogin: boolean): void;
}

const ATTEMPTS = 3;
const MAX_REDIRECTS = 5;
/** A longer wait would look like a hang. */
const MAX_WAIT_MS = 10_000;
const DOCKER_HUB_API = "registry-1.docker.io";
const DOCKER_HUB_TOKENS = "https://auth.docker.io";

const errorsSchema = z.object({
  errors: z.array(z.object({ code: z.string(), message: z.string().nullish() })),
});

/** Requests to one repository: logs in, follows redirects, and repeats what failed in passing. */
export class RegistryClient {
  /** Has tokens cover writes. Some registries hide a new repository from one that may only read. */
  willWrite = false;
  readonly #name: RepositoryName;
  readonly #access: Access;
  readonly #base: URL;
  readonly #connections: Connections;
  readonly #authorizer: Authorizer;

  constructor(name: RepositoryName, access: Access) {
    this.#name = name;
    this.#access = access;
    const host = name.host === DOCKER_HUB ? DOCKER_HUB_API : name.host;
    this.#base = new URL(`${access.plainHttp ? "http" : "https"}://${host}/v2/${name.path}/`);
    this.#connections = new Connections(access);
    this.#authorizer = new Authorizer({
      base: this.#base,
      login: async () => access.login?.(),
      checkTokenServer: (url) => this.#checkHost(url, true),
      send: (request) => this.#follow(request, { isSecret: request.body !== undefined }),
      explain: (response) => this.explain(response),
    });
  }

  url(path: string): URL {
    return new URL(path, this.#base);
  }

  /** Gives the last answer, whatever its status. */
  async request(request: HttpRequest): Promise<HttpResponse> {
    const scope = `repository:${this.#name.path}:${this.willWrite ? "pull,push" : "pull"}`;
    for (let hasRenewed = false; ; hasRenewed = true) {
      const header = this.#authorizer.header(scope);
      const authorization = await header;
      const isOwn = request.url.origin === this.#base.origin;
      const headers = { ...request.headers, ...(authorization && isOwn && { authorization }) };
      const response = await this.#follow({ ...request, headers }, { isSecret: false });
      // A challenge from a host that we were sent on to is not the registry's.
      const isChallenged = response.status === 401 && response.url.origin === this.#base.origin;
      const challenge = isChallenged && chooseChallenge(response.headers["www-authenticate"]);
      if (!challenge || hasRenewed) return response;
      this.#authorizer.refused(header, challenge);
    }
  }

  /** The error for an answer that the caller did not expect. */
  explain({ status, url, body }: HttpResponse): PromoteError {
    const answer = `${url.host} answered ${status}${this.#detailOf(body)}`;
    if (status === 401 || status === 403) {
      const cause = this.#authorizer.hasLogin ? "The login may not" : "There is no login to";
      const action = this.willWrite ? "write to" : "read";
      return new PromoteError(
        "RegistryDenied",
        `${cause} ${action} ${this.#name.name}: ${answer}.`,
      );
    }
    const passing = status === 429 ? "RegistryThrottled" : "RegistryUnreachable";
    const code = isPassing(status) ? passing : "RegistryRefused";
    return new PromoteError(code, `${answer} for ${this.#name.name}.`);
  }

  close(): void {
    this.#connections.close();
  }

  /** Another origin never gets the Authorization header, nor a body that `isSecret`. */
  async #follow(first: HttpRequest, { isSecret }: { isSecret: boolean }): Promise<HttpResponse> {
    const { authorization: _, ...anonymous } = first.headers ?? {};
    let { url } = first;
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const isSameOrigin = url.origin === first.url.origin;
      if (!isSameOrigin && isSecret) throw this.#redirected(`sends the login on to ${url.host}`);
      this.#checkHost(url, false);
      const headers = isSameOrigin ? first.headers : anonymous;
      const response = await this.#retry({ ...first, url, headers });
      if (![301, 302, 303, 307, 308].includes(response.status)) return response;
      url = this.locationOf(response);
    }
    throw this.#redirected(`redirects more than ${MAX_REDIRECTS} times`);
  }

  /** It may be relative, and its query must be kept as it is. */
  locationOf({ headers: { location }, url }: HttpResponse): URL {
    const target = location && URL.parse(location, url.href);
    if (!target) throw new PromoteError("RegistryRefused", `${url.host} gave no usable Location.`);
    return target;
  }

  #checkHost(url: URL, withLogin: boolean): void {
    if (url.protocol !== "https:" && url.protocol !== this.#base.protocol) {
      const error = this.#redirected(`points to ${url.protocol}//${url.host}, which is not HTTPS`);
      const hint = "Behind a proxy that ends TLS, the registry needs the header X-Forwarded-Proto.";
      throw new PromoteError(error.code, error.message, { hint });
    }
    const isHubs = this.#name.host === DOCKER_HUB && url.origin === DOCKER_HUB_TOKENS;
    if (url.origin !== this.#base.origin && !isHubs) this.#access.checkOtherHost(url, withLogin);
  }

  async #retry(request: HttpRequest): Promise<HttpResponse> {
    for (let attempt = 1; ; attempt++) {
      const isLast = attempt === ATTEMPTS;
      const response = await this.#connections.send(request).catch((error) => {
        if (isLast || !hasReason(error, "RegistryUnreachable")) throw error;
      });
      const waitMs = retryAfterMs(response?.headers["retry-after"]) ?? 100 * 3 ** (attempt - 1);
      if (response && (isLast || !isPassing(response.status) || waitMs > MAX_WAIT_MS))
        return response;
      await sleep(waitMs, undefined, { signal: this.#access.signal });
    }
  }

  #redirected(problem: string): PromoteError {
    return new PromoteError("RegistryRedirected", `${this.#name.host} ${problem}.`);
  }

  /** The registry's own words, which end up in a terminal or in a resource's status. */
  #detailOf(body: Buffer): string {
    const [error] = parseJson(body, errorsSchema)?.errors ?? [];
    if (!error) return "";
    let detail = [error.code, error.message].filter(Boolean).join(": ");
    for (const secret of this.#authorizer.secrets) detail = detail.replaceAll(secret, "***");
    return ` (${detail.replace(/[^ -~]+/g, " ").slice(0, 300)})`;
  }
}

function isPassing(status: number): boolean {
  return [408, 429, 500, 502, 503, 504].includes(status);
}

/** The header gives seconds, or a date. */
function retryAfterMs(header = ""): number | undefined {
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}
