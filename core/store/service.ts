import { type Installation, tlsOptions } from "../installation.ts";
import type { Store } from "./keys.ts";
import { connectService } from "./redis.ts";

/** The store as a service in the cluster reaches it. */
export function openServiceStore(installation: Installation, password: string | undefined): Store {
  const { host, port, username, keyPrefix } = installation.redis;
  const redis = connectService({
    host,
    port,
    username,
    password,
    tls: tlsOptions(installation.redis),
  });
  return { redis, prefix: keyPrefix };
}
