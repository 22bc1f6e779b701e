import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

// Passes connections on to an external Redis. It listens on loopback, which a port-forward reaches
// and other pods do not. Each connection looks the host up anew, and so finds a new primary.
const [host, port] = process.argv.slice(2);

/** Keeps a load balancer from forgetting the connection of an idle `push --watch`. */
const KEEP_ALIVE = { keepAlive: true, keepAliveInitialDelay: 30_000 };

createServer({ noDelay: true }, (client) => {
  const upstream = connect({ host, port: Number(port), noDelay: true, ...KEEP_ALIVE });
  upstream.on("error", (error) =>
    console.error(JSON.stringify({ level: "warn", msg: error.message })),
  );
  pipeline(client, upstream, client, () => {});
}).listen(6379, "127.0.0.1");

process.once("SIGTERM", () => process.exit(0));
