import * as z from "zod";
import { hasReason, PromoteError } from "../error.ts";
import type { Challenge } from "./challenge.ts";
import { bodyOf, type HttpRequest, type HttpResponse } from "./http.ts";
import { parseJson } from "./json.ts";
import type { Login } from "./login.ts";

export interface AuthContext {
  /** The registry's root. */
  base: URL;
  /** Asked once, when the registry first wants a login. */
  login(): Promise<Login | undefined>;
  /** Throws unless this token server may have the login. */
  checkTokenServer(url: URL): void;
  send(request: HttpRequest): Promise<HttpResponse>;
  explain(response: HttpResponse): PromoteError;
}

const MAX_TOKEN_BYTES = 256 * 1024;
const token = z.string().regex(/^[!-~]*$/);
const tokenAnswer = z.object({ token: token.nullish(), access_token: token.nullish() });

/** Answers a registry's challenges: with the password, or with a token that is fetched for it. */
export class Authorizer {
  /** Whatever must not reach a message, should a server repeat it. */
  readonly secrets = new Set<string>();
  /** Whether a login was found, once one was looked for. */
  hasLogin = false;
  readonly #context: AuthContext;
  #login?: Promise<Login | undefined>;
  #challenge?: Challenge;
  #current?: { scope: string; header: Promise<string | undefined> };

  constructor(context: AuthContext) {
    this.#context = context;
  }

  /** The Authorization header. Requests share it, and the same promise means the same header. */
  header(scope: string): Promise<string | undefined> | undefined {
    if (!this.#challenge) return undefined;
    if (this.#current?.scope !== scope) {
      const header = this.#answer(this.#challenge, scope);
      this.#current = { scope, header };
      header.catch(() => this.#forget(header));
    }
    return this.#current.header;
  }

  /** Takes note of a 401. Of several requests that were refused together, one renews the token. */
  refused(header: Promise<string | undefined> | undefined, challenge: Challenge): void {
    this.#challenge = challenge;
    this.#forget(header);
  }

  #forget(header: Promise<string | undefined> | undefined): void {
    if (this.#current?.header === header) this.#current = undefined;
  }

  async #answer(challenge: Challenge, scope: string): Promise<string | undefined> {
    this.#login ??= this.#context.login();
    const login = await this.#login;
    this.hasLogin = login !== undefined;
    const { username = "", password, identityToken, registryToken } = login ?? {};
    const encoded = password && Buffer.from(`${username}:${password}`).toString("base64");
    for (const secret of [encoded, password, identityToken, registryToken])
      if (secret) this.secrets.add(secret);
    const basic = encoded && `Basic ${encoded}`;
    if (challenge.scheme === "basic") return basic;
    if (registryToken) return `Bearer ${registryToken}`;
    return `Bearer ${await this.#fetchToken(challenge, scope, basic, identityToken)}`;
  }

  async #fetchToken(
    { parameters }: Challenge,
    scope: string,
    basic: string | undefined,
    identityToken: string | undefined,
  ): Promise<string> {
    const { base, checkTokenServer, send, explain } = this.#context;
    const url = URL.parse(parameters.get("realm") ?? "");
    if (!url) throw new PromoteError("RegistryRefused", `${base.host} names no token server.`);
    if (basic || identityToken) checkTokenServer(url);
    const service = parameters.get("service");
    const scopes = [...new Set([scope, ...(parameters.get("scope")?.match(/\S+/g) ?? [])])];

    const request = identityToken
      ? refreshRequest(url, service, scopes, identityToken)
      : tokenRequest(url, service, scopes, basic);
    const response = await send({ ...request, maxBytes: MAX_TOKEN_BYTES }).catch((error) => {
      if (!hasReason(error, "ArtifactTooLarge")) throw error;
      throw new PromoteError("RegistryRefused", error.message);
    });
    // OAuth2 answers 400 to a grant that it does not accept.
    if (response.status === 400) throw explain({ ...response, status: 401 });
    if (response.status !== 200) throw explain(response);
    const answer = parseJson(response.body, tokenAnswer);
    const granted = answer?.token || answer?.access_token;
    if (!granted) throw new PromoteError("RegistryRefused", `${url.host} gave no token.`);
    this.secrets.add(granted);
    return granted;
  }
}

function tokenRequest(
  url: URL,
  service: string | undefined,
  scopes: string[],
  authorization: string | undefined,
): HttpRequest {
  if (service) url.searchParams.set("service", service);
  for (const scope of scopes) url.searchParams.append("scope", scope);
  return { method: "GET", url, headers: authorization ? { authorization } : {} };
}

function refreshRequest(
  url: URL,
  service: string | undefined,
  scopes: string[],
  identityToken: string,
): HttpRequest {
  const form = new URLSearchParams({
    grant_type: "refresh_token",
    refresh_token: identityToken,
    client_id: "promote",
    service: service ?? "",
    scope: scopes.join(" "),
  });
  const headers = { "content-type": "application/x-www-form-urlencoded" };
  return { method: "POST", url, headers, body: bodyOf(Buffer.from(String(form))) };
}
