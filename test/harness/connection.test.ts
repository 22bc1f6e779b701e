import { once } from "node:events";
import http2 from "node:http2";
import { connect } from "node:net";
import { Duplex } from "node:stream";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { MiB } from "../../core/bundle/limits.ts";
import { HarnessConnection } from "../../core/leaf/connection.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { localSandboxes } from "../support/local-leaf.ts";
import { useRedis } from "../support/redis.ts";
import { startReplica } from "../support/replica.ts";

const store = useRedis();
const sandboxes = localSandboxes();

afterEach(() => vi.useRealTimers());

/** What a session may send at once, on a new stream and on the connection as a whole. */
const roomOf = (session) => [
  session.remoteSettings.initialWindowSize,
  session.state.remoteWindowSize,
];

/** A client of a bare server, over a stream like the tunnel's. With `line.isCut`, what it sends is lost. */
async function connectToBareServer() {
  const server = http2.createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const line = { isCut: false };
  const client = new HarnessConnection(async () => {
    const socket = connect(server.address().port, "127.0.0.1");
    const tunnel = new Duplex({
      read() {},
      write: (chunk, _, done) => (line.isCut ? done() : socket.write(chunk, done)),
    });
    socket.on("data", (chunk) => tunnel.push(chunk));
    return tunnel.on("close", () => socket.destroy());
  }, "token");
  onTestFinished(() => {
    client.close();
    server.close();
  });
  const opening = client.open({ method: "GET", path: "/" });
  const [sending] = await once(server, "stream");
  sending.on("error", () => {}).respond();
  return { line, sending, receiving: await opening };
}

test("a client may send the harness a MiB without waiting for an answer", async () => {
  const replica = await startReplica({ store, runtime: fakeRuntime([]), sandboxes });
  const session = http2.connect(`http://127.0.0.1:${replica.http2Port}`);
  onTestFinished(() => {
    session.destroy();
    return replica.stop();
  });
  await expect.poll(() => roomOf(session)).toEqual([MiB, MiB]);
});

test("the harness may send a client as much", async () => {
  const { sending } = await connectToBareServer();
  await expect.poll(() => roomOf(sending.session)).toEqual([MiB, MiB]);
});

test("a connection without answers to its pings lasts while data arrives, and no longer", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  const { line, sending, receiving } = await connectToBareServer();
  line.isCut = true;
  for (let ping = 0; ping < 12; ping++) {
    vi.advanceTimersToNextTimer();
    sending.write("more");
    await once(receiving, "data");
  }
  expect(receiving.destroyed).toBe(false);
  const closed = new Promise((resolve) => receiving.on("close", resolve));
  await vi.advanceTimersToNextTimerAsync();
  await vi.advanceTimersToNextTimerAsync();
  await closed;
});
