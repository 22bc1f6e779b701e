import { X509Certificate } from "node:crypto";
import type { RequestOptions } from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { messageOf, PromoteError } from "../error.ts";
import { type KubeCluster, type KubeUser, readConfigFile } from "./config-file.ts";
import { impersonationHeaders } from "./login/impersonation.ts";
import { logIn } from "./login/log-in.ts";
import { retireTransport, transportTo } from "./transport.ts";

interface Issued {
  options: RequestOptions;
  expiresAt: number;
}

/** The current context's credentials, which are renewed when they expire or are refused. */
export class Credentials {
  readonly #cluster: KubeCluster;
  #user: KubeUser;
  #issued?: Issued;
  #issuing?: Promise<RequestOptions>;

  constructor(config: KubeConfig) {
    const cluster = config.getCurrentCluster();
    if (!cluster) throw new PromoteError("no_kubeconfig", "The kubeconfig has no current cluster.");
    this.#cluster = cluster;
    this.#user = config.getCurrentUser() ?? { name: "" };
  }

  /** Concurrent callers share one login, or each would start the credential plugin. */
  async current(): Promise<RequestOptions> {
    if (this.#issued && Date.now() < this.#issued.expiresAt) return this.#issued.options;
    this.#issuing ??= this.#issue().finally(() => {
      this.#issuing = undefined;
    });
    return this.#issuing;
  }

  /** Does nothing if another request has already had them replaced. */
  markRefused(options: RequestOptions): void {
    if (this.#issued?.options === options) this.#issued.expiresAt = 0;
  }

  async #issue(): Promise<RequestOptions> {
    const previous = this.#issued;
    if (previous) this.#user = reread(this.#user, this.#cluster);
    try {
      const impersonation = impersonationHeaders(this.#user);
      const { user, expiresAt } = await logIn(this.#user, this.#cluster);
      const options = await transportTo(this.#cluster, user);
      options.headers = { ...options.headers, ...impersonation };
      this.#issued = { options, expiresAt: Math.min(expiresAt, expiryOfCertificate(options)) };
      if (previous) retireTransport(previous.options);
      return options;
    } catch (error) {
      if (error instanceof PromoteError) throw error;
      const message = `Cannot get credentials from the kubeconfig: ${messageOf(error).trim()}`;
      throw new PromoteError("unauthorized", message);
    }
  }
}

/**
 * A login in another terminal rewrites the user's entry. The new one is taken only while the file
 * still pairs it with this server, since a name such as "admin" may have passed to another cluster.
 */
function reread(user: KubeUser, { server }: KubeCluster): KubeUser {
  if (!user.file) return user;
  try {
    const { clusters, contexts, users } = readConfigFile(user.file);
    const servers = contexts
      .filter((context) => context.user === user.name)
      .flatMap((context) => clusters.filter(({ name }) => name === context.cluster))
      .map((cluster) => cluster.server);
    if (servers.length > 0 && !servers.includes(server)) return user;
    return users.find(({ name }) => name === user.name) ?? user;
  } catch {
    // The file may have been a temporary one, or be half written.
    return user;
  }
}

/** A proxy that ends TLS refuses an expired certificate in the handshake, and not with a 401. */
function expiryOfCertificate({ cert }: RequestOptions): number {
  return cert ? Date.parse(new X509Certificate(cert as Buffer).validTo) : Number.POSITIVE_INFINITY;
}
