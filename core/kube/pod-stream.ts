import { Duplex } from "node:stream";
import { promisify } from "node:util";
import { type ClientOptions, WebSocket } from "ws";
import type { KubeApi, Query } from "./api.ts";
import { ApiError } from "./api-error.ts";

// client-node's Exec and PortForward have no handshake timeout and no backpressure, lose the
// server's reason for a refusal, and never end their output. These speak the same protocol: each
// WebSocket message starts with the number of its stream.

const FRAME_BYTES = 256 * 1024;
const HANDSHAKE_MS = 10_000;
/** Below the idle timeouts of common load balancers. */
const PING_MS = 25_000;

type OnFrame = (stream: Duplex, id: number, data: Buffer) => void;

/**
 * Runs a command in a container. The stream is its stdin and stdout, and is destroyed with an
 * error when the command ends or the connection drops, or if a ping has no answer in `silenceMs`.
 */
export function execInPod(
  api: KubeApi,
  target: { pod: string; container: string },
  command: string[],
  { silenceMs }: { silenceMs?: number } = {},
): Promise<Duplex> {
  const query = { container: target.container, command, stdin: "true", stdout: "true" };
  const onFrame: OnFrame = (stream, id, data) => {
    if (id === 1) stream.push(data);
    if (id === 3 && data.length > 0) stream.destroy(new Error(exitMessage(data.toString())));
  };
  return openStream(api, api.path("v1", "pods", target.pod, "exec"), query, onFrame, silenceMs);
}

/** Connects to a pod's port. Nothing listens locally, so no other user of the machine can ride it. */
export function connectToPod(api: KubeApi, pod: string, port: number): Promise<Duplex> {
  const started = new Set<number>();
  const path = api.path("v1", "pods", pod, "portforward");
  return openStream(api, path, { ports: String(port) }, (stream, id, frame) => {
    // Each stream opens with the port's number.
    const data = started.has(id) ? frame : frame.subarray(2);
    started.add(id);
    if (data.length === 0) return;
    if (id === 0) stream.push(data);
    else stream.destroy(new Error(data.toString()));
  });
}

function openStream(
  api: KubeApi,
  path: string,
  query: Query,
  onFrame: OnFrame,
  silenceMs?: number,
): Promise<Duplex> {
  const url = api.url(path, query);
  return api.withCredentials((options) =>
    handshake(api, url, options as ClientOptions, onFrame, silenceMs),
  );
}

function handshake(
  api: KubeApi,
  url: URL,
  options: ClientOptions,
  onFrame: OnFrame,
  silenceMs?: number,
): Promise<Duplex> {
  const socket = new WebSocket(url, ["v4.channel.k8s.io"], {
    ...options,
    handshakeTimeout: HANDSHAKE_MS,
    perMessageDeflate: false,
    // Masking protects proxies that can read the stream. Under TLS none can, and with a mask of
    // zeros ws skips a pass over every byte.
    generateMask: api.server.startsWith("https:") ? (mask) => mask.fill(0) : undefined,
  });
  const stream = streamOver(socket);
  socket.on("message", (message: Buffer) => onFrame(stream, message[0] ?? -1, message.subarray(1)));
  return new Promise((resolve, reject) => {
    socket.once("open", () => {
      keepAlive(socket, stream, silenceMs);
      resolve(stream);
    });
    socket.on("error", (error) => reject(api.explain(error)));
    socket.once("unexpected-response", (_, response) => {
      void ApiError.from(response)
        .then(reject, reject)
        .finally(() => socket.terminate());
    });
  });
}

/** A node that dies, or a load balancer that forgets a connection, closes nothing. */
function keepAlive(socket: WebSocket, stream: Duplex, silenceMs?: number): void {
  let answered = true;
  const onAnswer = () => {
    answered = true;
  };
  socket.on("pong", onAnswer).on("message", onAnswer);
  const timer = setInterval(() => {
    if (silenceMs && !answered) return stream.destroy(new Error("the connection went silent"));
    answered = false;
    socket.ping();
  }, silenceMs ?? PING_MS).unref();
  stream.on("close", () => clearInterval(timer));
}

function streamOver(socket: WebSocket): Duplex {
  const stream = new Duplex({
    read() {},
    writev(writes, done) {
      const chunks = writes.map(({ chunk }) => chunk);
      sendFrames(socket, chunks).then(() => done(), done);
    },
    final(done) {
      socket.close();
      done();
    },
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  // The stream can fail before its user has it; `stream.errored` then holds the cause.
  stream.on("error", () => {});
  socket.on("close", () => stream.destroy(new Error("the connection to the pod closed")));
  return stream;
}

/** One buffer serves for every frame: filling a pool would otherwise make garbage of pods × bytes. */
async function sendFrames(socket: WebSocket, chunks: Buffer[]): Promise<void> {
  const send = promisify<Buffer, void>(socket.send).bind(socket);
  const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  // Its first byte stays 0, the number of stdin.
  const frame = Buffer.alloc(1 + Math.min(length, FRAME_BYTES));
  let end = 1;
  for (const chunk of chunks) {
    for (let from = 0; from < chunk.length; ) {
      const copied = chunk.copy(frame, end, from);
      from += copied;
      end += copied;
      if (end < frame.length) continue;
      await send(frame);
      end = 1;
    }
  }
  if (end > 1) await send(frame.subarray(0, end));
}

function exitMessage(status: string): string {
  try {
    return JSON.parse(status).message ?? "the command ended";
  } catch {
    return status;
  }
}
