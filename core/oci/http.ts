import { once } from "node:events";
import http, { type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import https, { type Agent, type RequestOptions } from "node:https";
import { Readable } from "node:stream";
import tls from "node:tls";
import { messageOf, PromoteError } from "../error.ts";
import { formatBytes } from "../format-bytes.ts";
import { proxyFromEnvironment } from "../kube/proxy.ts";
import { transportTo } from "../kube/transport.ts";

/** `open` is called again for each attempt. */
export interface Body {
  size: number;
  open(): Iterable<Uint8Array> | AsyncIterable<Uint8Array>;
}

export interface HttpRequest {
  method: "GET" | "HEAD" | "POST" | "PUT";
  url: URL;
  headers?: OutgoingHttpHeaders;
  body?: Body;
  /** The most that a successful answer may hold. Without it, the answer's body is of no interest. */
  maxBytes?: number;
  /** Takes that answer in pieces, in place of `body`. A repeated request starts at offset 0 again. */
  receive?(piece: Buffer, offset: number): Promise<void>;
}

export interface HttpResponse {
  url: URL;
  status: number;
  headers: IncomingMessage["headers"];
  body: Buffer;
}

export interface HttpOptions {
  /** How long a request may make no progress. */
  stallMs?: number;
  signal?: AbortSignal;
  /** Where HTTPS_PROXY and its like are read. */
  env?: NodeJS.ProcessEnv;
  /** An authority to trust beside the public ones, as PEM. */
  ca?: string;
}

const STALL_MS = 30_000;
/** A transfer that keeps moving is given up only if it is slower than this. */
const MIN_BYTES_PER_SECOND = 16 * 1024;
const MAX_ERROR_BYTES = 16 * 1024;
/** A write counts as progress once it is done, so none may be large. */
const WRITE_BYTES = 64 * 1024;

export function bodyOf(data: Uint8Array): Body {
  return { size: data.length, open: () => [data] };
}

/** Single requests with a deadline and a bounded answer, over connections that are kept open. */
export class Connections {
  readonly #options: HttpOptions;
  readonly #transports = new Map<string, Promise<RequestOptions>>();
  readonly #closing = new AbortController();
  /** Ends every request: the caller's signal, or `close`. */
  readonly #stopped: AbortSignal;

  constructor(options: HttpOptions) {
    this.#options = options;
    this.#stopped = AbortSignal.any([this.#closing.signal, options.signal ?? []].flat());
  }

  async send(request: HttpRequest): Promise<HttpResponse> {
    const { method, url, body } = request;
    this.#stopped.throwIfAborted();
    const transport = await this.#transportTo(url);
    const headers = { ...transport.headers, ...request.headers };
    if (method === "POST" || method === "PUT") headers["content-length"] = body?.size ?? 0;
    const watchdog = startWatchdog(this.#options.stallMs ?? STALL_MS);
    const signal = AbortSignal.any([watchdog.signal, this.#stopped]);
    const pieces = Readable.from(inPieces(body, watchdog.progress));
    let outgoing: http.ClientRequest | undefined;
    try {
      const client = url.protocol === "https:" ? https : http;
      outgoing = client.request(url, { ...transport, method, headers, signal });
      // Failures also reach the wait for the response, or its body.
      outgoing.on("error", () => {});
      pieces.on("error", (error) => outgoing?.destroy(error)).pipe(outgoing);
      const [incoming] = (await once(outgoing, "response", { signal })) as [IncomingMessage];
      const data = await readBody(incoming, request, watchdog.progress);
      return { url, status: incoming.statusCode ?? 0, headers: incoming.headers, body: data };
    } catch (error) {
      this.#stopped.throwIfAborted();
      if (!watchdog.signal.aborted) throw explain(error, url);
      throw new PromoteError("RegistryTimeout", `${url.host} does not answer, or is too slow.`);
    } finally {
      watchdog.stop();
      pieces.destroy();
      // A server may answer before it has read the body.
      if (!outgoing?.writableEnded) outgoing?.destroy();
    }
  }

  close(): void {
    this.#closing.abort();
    for (const transport of this.#transports.values()) {
      transport.then(
        ({ agent }) => (agent as Agent).destroy(),
        () => {},
      );
    }
    this.#transports.clear();
  }

  /** Registries are reached as Go programs reach them, which is also how kubectl reaches a cluster. */
  #transportTo(url: URL): Promise<RequestOptions> {
    const known = this.#transports.get(url.origin);
    if (known !== undefined) return known;
    const { env = process.env, ca } = this.#options;
    const server = {
      name: url.host,
      server: url.origin,
      skipTLSVerify: false,
      caData: ca && Buffer.from([ca, ...tls.rootCertificates].join("\n")).toString("base64"),
      environmentProxy: proxyFromEnvironment(url, env),
    };
    const transport = transportTo(server, { name: "" }).catch(() => {
      throw new PromoteError("usage", `The proxy for ${url.host} is not a usable URL.`, {
        hint: "Write HTTPS_PROXY as http://host:port, https://host:port or socks5://host:port.",
      });
    });
    this.#transports.set(url.origin, transport);
    return transport;
  }
}

/** Aborts after `stallMs` without progress, or when a trickle has fallen that far behind the least rate. */
function startWatchdog(stallMs: number) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), stallMs);
  let deadline = Date.now() + stallMs;
  return {
    signal: controller.signal,
    progress(bytes: number): void {
      deadline += (bytes / MIN_BYTES_PER_SECOND) * 1000;
      if (Date.now() > deadline) controller.abort();
      else timer.refresh();
    },
    stop: () => clearTimeout(timer),
  };
}

async function* inPieces(body: Body | undefined, progress: (bytes: number) => void) {
  for await (const chunk of body?.open() ?? []) {
    for (let start = 0; start < chunk.length; start += WRITE_BYTES) {
      const piece = chunk.subarray(start, start + WRITE_BYTES);
      yield piece;
      progress(piece.length);
    }
  }
}

/** Leaving the loop early closes the connection, so that no more is received. */
async function readBody(
  incoming: IncomingMessage,
  { url, maxBytes, receive }: HttpRequest,
  progress: (bytes: number) => void,
): Promise<Buffer> {
  const isWanted = maxBytes !== undefined && incoming.statusCode === 200;
  const limit = isWanted ? maxBytes : MAX_ERROR_BYTES;
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of incoming as AsyncIterable<Buffer>) {
    if (size + piece.length > limit) {
      if (!isWanted) break;
      const message = `${url.host} sends more than the ${formatBytes(limit)} that are expected.`;
      throw new PromoteError("ArtifactTooLarge", message);
    }
    if (isWanted && receive) await receive(piece, size);
    else pieces.push(piece);
    size += piece.length;
    progress(piece.length);
  }
  return Buffer.concat(pieces);
}

/** Messages name only the host: a URL's query may be a signature that grants access. */
function explain(error: unknown, { host }: URL): PromoteError {
  if (error instanceof PromoteError) return error;
  const { code = "" } = error as { code?: string };
  const cause = messageOf(error);
  if (/CERT|UNABLE_TO_VERIFY/.test(code)) {
    return new PromoteError("RegistryUntrusted", `Cannot trust ${host}: ${cause}`);
  }
  const problem = /wrong version number|packet length too long/i.test(cause)
    ? "it does not speak TLS"
    : cause;
  return new PromoteError("RegistryUnreachable", `Cannot reach ${host}: ${problem}`);
}
