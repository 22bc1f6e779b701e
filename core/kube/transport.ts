import type { Agent, RequestOptions } from "node:https";
import { isIP } from "node:net";
import tls from "node:tls";
import type { User } from "@kubernetes/client-node";
import { KubeConfig } from "@kubernetes/client-node/dist/config.js";
import { PromoteError } from "../error.ts";
import { VERSION } from "../versions.ts";
import type { KubeCluster } from "./config-file.ts";

const PROXY_TIMEOUT_MS = 8000;

/**
 * The options for requests to a server, with connections of their own. client-node supplies TLS,
 * the proxy and the user's fixed credentials. Its agent keeps the first certificate that it is
 * given, which is why each call makes a new KubeConfig.
 */
export async function transportTo(cluster: KubeCluster, user: User): Promise<RequestOptions> {
  const isPlain = /^http:/i.test(cluster.server);
  const proxyUrl = checkedProxy(cluster.proxyUrl || cluster.environmentProxy);
  const config = new KubeConfig();
  // client-node refuses plain HTTP without skipTLSVerify.
  const skipTLSVerify = cluster.skipTLSVerify || isPlain;
  // SNI does not allow an address, so only the certificate is checked against one.
  const address = isIP(cluster.tlsServerName ?? "") ? cluster.tlsServerName : undefined;
  const tlsServerName = address ? undefined : cluster.tlsServerName;
  config.loadFromClusterAndUser({ ...cluster, proxyUrl, skipTLSVerify, tlsServerName }, user);

  const options: RequestOptions = {
    headers: { "user-agent": `promote/${VERSION}` },
    // Like Go, trust the given certificates also when they are not self-signed.
    allowPartialTrustChain: true,
  };
  if (address) options.checkServerIdentity = (_, peer) => tls.checkServerIdentity(address, peer);
  if (!skipTLSVerify && !cluster.caData && !cluster.caFile) options.ca = machineAuthorities();
  // Nothing else ends the wait for a proxy that takes the connection and says nothing.
  if (proxyUrl?.startsWith("http")) options.timeout = PROXY_TIMEOUT_MS;
  await config.applyToHTTPSOptions(options);
  // client-node offers no option for this.
  Object.assign(options.agent ?? {}, { keepAlive: true });
  return options;
}

/** Closes the idle connections, and the others as they become idle. Watches and streams go on. */
export function retireTransport({ agent }: RequestOptions): void {
  const { freeSockets } = Object.assign(agent as Agent, { keepAlive: false });
  for (const socket of Object.values(freeSockets).flat()) socket?.destroy();
}

/** The message leaves the URL out, since it may hold a password. */
function checkedProxy(proxy: string | undefined): string | undefined {
  if (!proxy) return undefined;
  if (!/^(https?|socks\w*):/.test(proxy) || !URL.canParse(proxy)) {
    throw new PromoteError("no_kubeconfig", "The proxy for the API server is not a usable URL.", {
      hint: "Write proxy-url or HTTPS_PROXY as http://host:port, https://host:port or socks5://host:port.",
    });
  }
  // kubectl lets a SOCKS proxy look up the server's name, which often only the proxy knows.
  return proxy.replace(/^socks5:/, "socks5h:");
}

/** kubectl trusts what the operating system trusts. Node can read that from version 22.15 on. */
function machineAuthorities(): string[] | undefined {
  if (!tls.getCACertificates) return undefined;
  return [...tls.getCACertificates("default"), ...tls.getCACertificates("system")];
}
