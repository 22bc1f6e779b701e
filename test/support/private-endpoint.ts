import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect, isIP } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { tempDir } from "./files.ts";
import { output } from "./run.ts";

export async function makeCertificate(host: string) {
  const dir = tempDir();
  const [key, cert] = [join(dir, "key"), join(dir, "cert")];
  const name = `subjectAltName=${isIP(host) ? "IP" : "DNS"}:${host}`;
  const request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=gateway".split(" ");
  await output("openssl", [...request, "-addext", name, "-keyout", key, "-out", cert]);
  return { key: readFileSync(key, "utf8"), cert: readFileSync(cert, "utf8") };
}

/** A proxy that leads only to the release's model. It adds what it is asked for to `proxied`. */
export async function startProxy(host, release, proxied: Set<string>) {
  const proxy = createServer().on("connect", ({ url }, socket) => {
    proxied.add(`https://${url}`);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    const model = connect(Number(new URL(release.model.url).port), host.listen);
    pipeline(socket, model, socket, () => {});
  });
  await once(proxy.listen(0, host.listen).unref(), "listening");
  return `http://${host.name}:${proxy.address().port}`;
}
