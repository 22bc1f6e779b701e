import { once } from "node:events";
import http2, { type ClientHttp2Session, type ClientHttp2Stream } from "node:http2";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, PromoteError } from "../error.ts";
import { OUTAGE_MS } from "../outage.ts";
import { isOfKind, isReason } from "../reasons/index.ts";
import { SESSION_OPTIONS, widenWindow } from "./flow-control.ts";

export interface HarnessRequest {
  method: "GET" | "POST" | "PUT" | "DELETE";
  path: string;
  query?: Record<string, string | number | undefined>;
  body?: object;
  signal?: AbortSignal;
}

/** A harness that has answered before may be away for OUTAGE_MS, and any other for this long. */
const FIRST_CONTACT_MS = 5000;
const PING_MS = 15_000;

/**
 * One HTTP/2 connection to some replica, replaced when it breaks. Any number of requests share it,
 * where HTTP/1.1 would need a tunnel through the API server for each leaf that is waited on.
 */
export class HarnessConnection {
  readonly #dial: () => Promise<Duplex>;
  readonly #token: string;
  readonly #closed = new AbortController();
  #session?: Promise<ClientHttp2Session>;
  #answered = false;

  constructor(dial: () => Promise<Duplex>, token: string) {
    this.#dial = dial;
    this.#token = token;
  }

  /** Every request of the API is idempotent, so one that breaks is made again. */
  async json(request: HarnessRequest): Promise<unknown> {
    const patience = this.patience(request.signal);
    for (;;) {
      try {
        return JSON.parse(await text(await this.open(request)));
      } catch (error) {
        await patience(error);
      }
    }
  }

  /** Gives the body of a successful answer. */
  async open({ method, path, query = {}, body, signal }: HarnessRequest) {
    this.#closed.signal.throwIfAborted();
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(Object.fromEntries(given) as Record<string, string>);
    const headers = { ":method": method, ":path": `${path}?${search}` };
    const stream = (await this.#connect()).request(
      { ...headers, authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
      { signal, endStream: !body },
    );
    if (body) stream.end(JSON.stringify(body));
    const status = await statusOf(stream);
    this.#answered = true;
    if (status >= 300) throw refusal(status, await text(stream));
    return stream;
  }

  /** For one outage: gives a function that waits before the next attempt, or throws at its end. */
  patience(signal?: AbortSignal): (error: unknown) => Promise<void> {
    let since: number | undefined;
    return async (error) => {
      signal?.throwIfAborted();
      this.#closed.signal.throwIfAborted();
      if (error instanceof PromoteError && !isOfKind(error.code, "unreachable")) throw error;
      const now = Date.now();
      since ??= now;
      if (now - since > (this.#answered ? OUTAGE_MS : FIRST_CONTACT_MS)) {
        if (error instanceof PromoteError) throw error;
        throw new PromoteError("harness_unreachable", `Lost the harness: ${messageOf(error)}`);
      }
      await sleep(Math.min(100 + (now - since) / 2, 2000), undefined, { signal });
    };
  }

  close(): void {
    this.#closed.abort(new PromoteError("harness_unreachable", "The client was closed."));
    this.#session?.then(
      (session) => session.destroy(),
      () => {},
    );
  }

  #connect(): Promise<ClientHttp2Session> {
    if (this.#session !== undefined) return this.#session;
    const forget = () => {
      if (this.#session === opening) this.#session = undefined;
    };
    const opening = this.#dial().then((socket) => sessionOver(socket, forget));
    opening.catch(forget);
    this.#session = opening;
    return opening;
  }
}

function sessionOver(socket: Duplex, onGone: () => void): ClientHttp2Session {
  const session = http2.connect("http://harness", {
    ...SESSION_OPTIONS,
    createConnection: () => socket,
  });
  // A node that dies closes nothing, so silence is the only sign.
  let silent = false;
  const onHeard = () => {
    silent = false;
  };
  const ping = setInterval(() => {
    if (silent || session.destroyed) return session.destroy();
    silent = true;
    session.ping((error) => error || onHeard());
  }, PING_MS).unref();
  socket.on("close", () => session.destroy());
  return session
    .on("connect", () => {
      widenWindow(session);
      // On a slow line, the answer to a ping may be behind a large one that is still arriving.
      socket.on("data", onHeard);
    })
    .on("error", onGone)
    .on("goaway", onGone)
    .on("close", () => {
      clearInterval(ping);
      socket.destroy();
      onGone();
    });
}

async function statusOf(stream: ClientHttp2Stream): Promise<number> {
  stream.on("error", () => {});
  const [headers] = await Promise.race([once(stream, "response"), once(stream, "close")]);
  if (!headers) throw new Error("the connection closed");
  return headers[":status"];
}

function refusal(status: number, body: string): PromoteError {
  const { reason = "", message = `The harness answered ${status}.`, hint } = JSON.parse(body);
  return new PromoteError(isReason(reason) ? reason : "harness_error", message, { hint });
}
