import { createServer, type Server } from "node:http";
import type { Registry } from "@prometheus-io/client";

/** Watches end and resume all the time. One that fails for longer than this is worth showing. */
const UNREADY_AFTER_MS = 10_000;
/** Longer than an API server takes to restart, since restarting the operator would not help. */
const UNHEALTHY_AFTER_MS = 5 * 60_000;

interface Watched {
  /** Whether every first list is in. */
  synced(): boolean;
  watches: { failingSince: number | undefined }[];
}

export function serveProbes(
  port: number,
  { synced, watches }: Watched,
  registry: Registry,
): Server {
  const failingFor = (ms: number) =>
    watches.some(
      ({ failingSince }) => failingSince !== undefined && Date.now() - failingSince > ms,
    );
  const isReady = () => synced() && !failingFor(UNREADY_AFTER_MS);
  const probes: Record<string, (() => boolean) | undefined> = {
    "/healthz": () => !failingFor(UNHEALTHY_AFTER_MS),
    "/readyz": isReady,
    // The chart asks here if it has keys. An operator from before signatures answers 404.
    "/readyz/signatures": isReady,
  };
  return createServer((request, response) => {
    const probe = probes[request.url ?? ""];
    if (request.url === "/metrics") {
      response.setHeader("content-type", registry.contentType);
      registry.metrics().then(
        (text) => response.end(text),
        () => response.writeHead(500).end(),
      );
    } else if (!probe) response.writeHead(404).end();
    else if (probe()) response.end("ok\n");
    else response.writeHead(503).end("a watch is failing\n");
  }).listen(port);
}
