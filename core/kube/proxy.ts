import { BlockList, isIP } from "node:net";

/**
 * The proxy that kubectl would use for a URL. These are the rules of Go's net/http, which differ from
 * those of Node and npm: loopback is never proxied, NO_PROXY takes address ranges, and ALL_PROXY
 * means nothing.
 */
export function proxyFromEnvironment(url: URL, env: NodeJS.ProcessEnv): string | undefined {
  const isSecure = url.protocol === "https:";
  const proxy = isSecure ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy;
  if (!proxy) return undefined;
  const host = withoutBrackets(url.hostname);
  const port = url.port || (isSecure ? "443" : "80");
  const exceptions = `127.0.0.0/8,::1,${env.NO_PROXY || env.no_proxy || ""}`.split(",");
  const isExcepted = exceptions.some((entry) => covers(entry.trim().toLowerCase(), host, port));
  if (host === "localhost" || isExcepted) return undefined;
  return proxy.includes("://") ? proxy : `http://${proxy}`;
}

/** An entry is `*`, a range of addresses, or an address or a domain with an optional port. */
function covers(entry: string, host: string, port: string): boolean {
  if (entry === "*") return true;
  const [, network, bits] = entry.match(/^(.+)\/(\d+)$/) ?? [];
  if (network) return isInRange(host, network, Number(bits));

  const [, name = entry, onlyPort = port] = entry.match(/^(\[.+\]|[^:]+):(\d+)$/) ?? [];
  if (!name || onlyPort !== port) return false;
  if (isIP(host)) return isInRange(host, withoutBrackets(name));
  // A leading dot or `*.` leaves out the domain itself.
  const domain = name.replace(/^\*\./, ".");
  return domain.startsWith(".") ? host.endsWith(domain) : `.${host}`.endsWith(`.${domain}`);
}

function isInRange(host: string, network: string, bits?: number): boolean {
  const version = isIP(network);
  const [family, allBits] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  if (!version || isIP(host) !== version || (bits ?? 0) > allBits) return false;
  const range = new BlockList();
  range.addSubnet(network, bits ?? allBits, family);
  return range.check(host, family);
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, "$1");
}
