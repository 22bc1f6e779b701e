import { once } from "node:events";
import http, { type IncomingMessage, type ServerResponse } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { digestOf } from "../../core/digest.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import { protocolFor } from "../../core/model-provider.ts";
import type { ModelAccess, ModelGrant } from "../leaf/model-access.ts";
import type { ModelCatalogue } from "../leaf/model-catalogue.ts";
import type { RunningLeaf } from "../leaf/runtime.ts";
import type { Secrets } from "../workspace/mask.ts";
import { anthropic } from "./anthropic.ts";
import { bedrock } from "./bedrock.ts";
import type { Dialect } from "./dialect.ts";
import { Grant } from "./grant.ts";
import { Refusal, sendRefusal } from "./refusal.ts";
import { relay } from "./relay.ts";

export interface GatewayOptions {
  /** 0 takes any that is free. */
  port: number;
  /** The address at which pods reach this process. */
  address: string;
  /** The address to listen on. By default, all. */
  host?: string;
}

const DIALECTS = { anthropic, bedrock };
const CLAUDE_ALIASES = ["haiku", "sonnet", "opus", "fable"];
/** Longer than clients keep an idle connection, so that none is closed under a request. */
const KEEP_ALIVE_MS = 600_000;

/** Lets the Claude Code of this replica's leaves call the model, and keeps the key from their pods. */
export class ModelGateway implements ModelAccess {
  /** Assign to it to hear of each request that the gateway itself answers. */
  onRefusal?: (refusal: Refusal) => void;
  readonly #models: ModelCatalogue;
  readonly #server = http.createServer({ keepAliveTimeout: KEEP_ALIVE_MS });
  /** By the hash of their tokens, so that the time of a look-up says nothing about a token. */
  readonly #grants = new Map<string, Grant>();
  #dialect?: Dialect;
  #url = "";

  private constructor(models: ModelCatalogue) {
    this.#models = models;
  }

  /** It also starts for a provider that it cannot serve, and `resolve` then says so. */
  static async start(models: ModelCatalogue, options: GatewayOptions): Promise<ModelGateway> {
    const gateway = new ModelGateway(models);
    const server = gateway.#server;
    server.on("request", (request, response) => {
      gateway.#serve(request, response).catch((error) => {
        if (response.headersSent) return void response.destroy();
        const message = models.secrets.mask(messageOf(error));
        const refusal = error instanceof Refusal ? error : new Refusal("failed", message);
        gateway.onRefusal?.(refusal);
        sendRefusal(response, refusal);
      });
    });
    await once(server.listen(options.port, options.host), "listening");
    const host = isIPv6(options.address) ? `[${options.address}]` : options.address;
    gateway.#url = `http://${host}:${(server.address() as AddressInfo).port}`;
    return gateway;
  }

  get secrets(): Secrets {
    return this.#models.secrets;
  }

  resolve(name?: string): string {
    protocolFor(this.#models.provider);
    return this.#models.idOf(name);
  }

  grant(leaf: RunningLeaf, models: string[]): ModelGrant {
    leaf.signal.throwIfAborted();
    this.#dialect ??= DIALECTS[protocolFor(this.#models.provider)]();
    const dialect = this.#dialect;
    const { aliases } = this.#models;
    const grant = new Grant(leaf, this.#models, models, (granted) => ({
      ...dialect.variables(this.#url, granted.token),
      ...aliasVariables(aliases, granted),
      ...limitVariables(this.#models, models[0]),
      // Without it, an address in the bundle's settings would lead requests past the gateway.
      CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST: "1",
      // As on Pi: a busy provider is waited for until the deadline, and other faults get ten retries.
      CLAUDE_CODE_RETRY_WATCHDOG: "1",
      CLAUDE_CODE_MAX_RETRIES: "10",
    }));
    const key = digestOf(grant.token);
    this.#grants.set(key, grant);
    grant.ended.addEventListener("abort", () => this.#grants.delete(key));
    return grant;
  }

  /** Call it only once the leaves have ended. */
  async close(): Promise<void> {
    const closed = new PromoteError("interrupted", "The model gateway was shut down.");
    for (const grant of this.#grants.values()) grant.end(closed);
    this.#server.close().closeAllConnections();
    await once(this.#server, "close");
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const url = URL.parse(request.url ?? "", "http://gateway");
    const dialect = this.#dialect;
    const route = url && request.method === "POST" ? dialect?.route(url) : undefined;
    if (dialect && !route) throw new Refusal("path", "The gateway serves only model calls.");
    const grant = this.#grantFor(request);
    if (!dialect || !route || !grant) {
      throw new Refusal("token", "The token is missing or wrong, or its leaf has ended.");
    }
    await relay({ request, response, route, grant, dialect, models: this.#models });
  }

  #grantFor({ headers }: IncomingMessage): Grant | undefined {
    const tokens = [headers["x-api-key"], headers.authorization?.replace(/^Bearer +/i, "")];
    return tokens.map((token) => this.#grants.get(digestOf(String(token)))).find(Boolean);
  }
}

function aliasVariables(
  aliases: ModelCatalogue["aliases"],
  grant: Pick<Grant, "nameOf">,
): Record<string, string> {
  const known = [...aliases].filter(([alias]) => CLAUDE_ALIASES.includes(alias));
  return Object.fromEntries(
    known.map(([alias, id]) => [
      `ANTHROPIC_DEFAULT_${alias.toUpperCase()}_MODEL`,
      grant.nameOf(id),
    ]),
  );
}

function limitVariables(models: ModelCatalogue, id: string | undefined): Record<string, string> {
  const limits = id && models.assumedLimitsOf(id);
  if (!limits) return {};
  return {
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: String(limits.contextWindow),
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: String(limits.maxTokens),
  };
}
