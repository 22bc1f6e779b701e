import { once } from "node:events";
import net, { type AddressInfo, type NetConnectOpts, type Socket } from "node:net";

/** A port on 127.0.0.1 that leads to a server, until it is cut. */
export async function breakablePath(target: NetConnectOpts) {
  const sockets = new Set<Socket>();
  const server = net.createServer((near) => {
    if (path.isAway) return near.resetAndDestroy();
    const far = net.connect(target);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from.setNoDelay().on("error", () => {});
      from.on("close", () => sockets.delete(from) && to.destroy());
      from.on(
        "data",
        (data) => path.passes(data, from === near ? "request" : "reply") && to.write(data),
      );
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const path = {
    port: (server.address() as AddressInfo).port,
    isAway: false,
    /** Assign to it to see the traffic, or to drop some. */
    passes: (_data: Buffer, _kind: "request" | "reply") => true,
    /** Breaks every connection. */
    reset() {
      for (const socket of sockets) socket.destroy();
    },
    /** Breaks every connection, and refuses new ones until `mend`. */
    cut() {
      path.isAway = true;
      path.reset();
    },
    mend() {
      path.isAway = false;
    },
    close() {
      path.cut();
      server.close();
    },
  };
  return path;
}
