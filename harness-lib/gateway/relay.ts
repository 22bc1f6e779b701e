import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { ModelCatalogue } from "../leaf/model-catalogue.ts";
import { Secrets } from "../workspace/mask.ts";
import type { Dialect, ProviderRequest, Route } from "./dialect.ts";
import type { Grant } from "./grant.ts";
import { bounded, headersForCaller, headersForProvider, send } from "./provider.ts";
import { Refusal } from "./refusal.ts";
import { MAX_REQUEST_BYTES, readRequest } from "./request-body.ts";
import { Tally } from "./tally.ts";

const MAX_MESSAGE_LENGTH = 2000;
const REASONS: Partial<Record<Refusal["why"], PromoteError["code"]>> = {
  model: "model_not_configured",
  turns: "max_turns",
};

export interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
  route: Route;
  grant: Grant;
  dialect: Dialect;
  models: ModelCatalogue;
}

/** Takes one call of a leaf to the provider, and the answer back. It throws a Refusal, if anything. */
export async function relay(exchange: Exchange): Promise<void> {
  const { request, response, grant } = exchange;
  const call = new RelayedCall(exchange);
  const bytes = Number(request.headers["content-length"] ?? MAX_REQUEST_BYTES);
  // A caller that never finishes its request must not outlast its leaf.
  const dropUnfinished = () => request.complete || response.destroy();
  grant.ended.addEventListener("abort", dropUnfinished);
  try {
    await grant.inTurn(bytes, () => call.run());
  } catch (error) {
    throw call.refusalFor(error);
  } finally {
    grant.ended.removeEventListener("abort", dropUnfinished);
  }
}

class RelayedCall {
  readonly #exchange: Exchange;
  readonly #callerLeft = new AbortController();
  /** Those of this call alone, such as a session token. */
  #secrets = new Secrets();
  /** Absent for the leaf's own conversation. */
  readonly #agentId: string | undefined;

  constructor(exchange: Exchange) {
    this.#exchange = exchange;
    this.#agentId = exchange.request.headers["x-claude-code-agent-id"]?.toString();
    exchange.response.on("close", () => this.#callerLeft.abort());
  }

  async run(): Promise<void> {
    const { request, route, grant, models } = this.#exchange;
    grant.ended.throwIfAborted();
    const body = await readRequest(request, (text) => grant.leaf.workspace.mask(text));
    const name = route.model ?? body.model;
    if (!name) throw new Refusal("malformed", "The request names no model.");
    const id = grant.allow(name);
    if (this.#agentId) grant.refuseSpentAgent(this.#agentId);
    using _inFlight = route.isBilled ? await grant.leaf.beginCall() : undefined;
    const endpoint = await models.endpointOf(id);
    const headers = headersForProvider(request.headers, endpoint.headers);
    const outgoing = await route.address({ id, endpoint, headers, body });
    this.#secrets = new Secrets(outgoing.secrets);
    grant.ended.throwIfAborted();
    this.#callerLeft.signal.throwIfAborted();
    await this.#forward(id, outgoing);
  }

  refusalFor(error: unknown): Refusal {
    const { grant } = this.#exchange;
    if (grant.ended.aborted) return new Refusal("stopped", messageOf(grant.ended.reason));
    const cause = this.#mask(messageOf(error)).slice(0, MAX_MESSAGE_LENGTH);
    const message = `The call to the model's provider failed: ${cause}`;
    const refusal = error instanceof Refusal ? error : new Refusal("failed", message);
    if (!this.#callerLeft.signal.aborted) {
      this.#report(new PromoteError(REASONS[refusal.why] ?? "model_error", refusal.message));
    }
    return refusal;
  }

  async #forward(id: string, outgoing: ProviderRequest): Promise<void> {
    const { route, grant, dialect, models } = this.#exchange;
    const tally = new Tally(outgoing.body);
    let isCharged = !route.isBilled;
    const charge = () => {
      if (isCharged || !tally.hasBegun) return;
      isCharged = true;
      grant.leaf.spend(tally.usage(models, id), id);
      if (this.#agentId && tally.isWhole) grant.countTurn(this.#agentId);
    };
    const cut = new AbortController();
    // At once, because the leaf's outcome is made as soon as it has stopped.
    cut.signal.addEventListener("abort", charge);
    grant.ended.addEventListener("abort", () => cut.abort(), { signal: cut.signal });
    // The provider bills a call whose caller has left, so it goes on until its cost is known.
    this.#callerLeft.signal.addEventListener("abort", () => tally.hasBegun && cut.abort());
    try {
      const answer = await send(outgoing, cut.signal);
      const isStream = answer.headers["content-type"]?.startsWith(dialect.streamType);
      if (answer.statusCode !== 200) await this.#passError(answer);
      else if (isStream) await this.#passStream(answer, tally, charge);
      else await this.#passPlain(answer, tally, charge);
    } finally {
      cut.abort();
    }
  }

  async #passError(answer: IncomingMessage): Promise<void> {
    const { statusCode = 502 } = answer;
    const body = this.#mask(await text(bounded(answer)));
    this.#report(providerError(`${statusCode} ${body}`));
    this.#exchange.response.writeHead(statusCode, headersForCaller(answer)).end(body);
  }

  async #passPlain(answer: IncomingMessage, tally: Tally, charge: () => void): Promise<void> {
    const { response, route } = this.#exchange;
    const body = await text(bounded(answer));
    tally.addPlainAnswer(body);
    if (route.isBilled && !tally.isWhole) throw new Error(`Its answer is no message: ${body}`);
    charge();
    this.#report(undefined);
    response.writeHead(200, headersForCaller(answer)).end(route.isBilled ? body : this.#mask(body));
  }

  async #passStream(answer: IncomingMessage, tally: Tally, charge: () => void): Promise<void> {
    const { response, dialect } = this.#exchange;
    const { signal: callerLeft } = this.#callerLeft;
    const signal = AbortSignal.any([callerLeft, this.#exchange.grant.ended]);
    const frames = dialect.frames(bounded(answer), (text) => this.#mask(text));
    response.writeHead(200, headersForCaller(answer)).flushHeaders();
    for await (const { data, event, error } of frames) {
      if (event) tally.addEvent(event);
      if (tally.isWhole) {
        // Before the caller sees the end, and so before it can make its next call.
        charge();
        this.#report(undefined);
      }
      if (error) {
        this.#report(providerError(error));
        return void response.end(data);
      }
      if (callerLeft.aborted && tally.hasBegun) return;
      if (!callerLeft.aborted && !response.write(data)) await once(response, "drain", { signal });
    }
    if (!tally.isWhole) this.#report(providerError("The answer broke off."));
    response.end();
  }

  #report(failure: PromoteError | undefined): void {
    const { route, grant } = this.#exchange;
    if (route.isBilled) grant.failure = failure;
  }

  #mask(text: string): string {
    return this.#secrets.mask(this.#exchange.models.secrets.mask(text));
  }
}

function providerError(message: string): PromoteError {
  return new PromoteError("model_error", message.slice(0, MAX_MESSAGE_LENGTH));
}
