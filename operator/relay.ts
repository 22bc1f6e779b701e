import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";

// Passes connections on to an external Redis. It listens on loopback, which a port-forward reaches
// and other pods do not.
const [host, port] = process.argv.slice(2);

createServer({ noDelay: true }, (client) => {
  const upstream = connect({ host, port: Number(port), noDelay: true });
  upstream.on("error", (error) =>
    console.error(JSON.stringify({ level: "warn", msg: error.message })),
  );
  pipeline(client, upstream, client, () => {});
}).listen(6379, "127.0.0.1");

process.once("SIGTERM", () => process.exit(0));
