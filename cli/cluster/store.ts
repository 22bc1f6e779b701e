import { once } from "node:events";
import type { Duplex } from "node:stream";
import { setImmediate } from "node:timers/promises";
import tls from "node:tls";
import { Redis, type RedisOptions } from "ioredis";
import { hasKind, messageOf, PromoteError } from "../../core/error.ts";
import { type Installation, readSecret, tlsOptions } from "../../core/installation.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { connectToPod } from "../../core/kube/pod-stream.ts";
import { podsOf } from "../../core/kube/pods.ts";
import type { Store } from "../../core/store/keys.ts";
import { connectOnce } from "../../core/store/redis.ts";

const NO_VOLUME_HINT =
  "Redis has no volume. If `kubectl get storageclass` shows no default, make one the default. Or " +
  "uninstall, delete the claim data-promote-redis-0, and install with redis.persistence.storageClass.";

/** Opens the installation's store with nothing but the kubeconfig, or at `url` if one is given. */
export async function openStore(
  api: KubeApi,
  installation: Installation,
  url?: string,
): Promise<Store> {
  const { keyPrefix: prefix, pusher } = installation.redis;
  if (url !== undefined) return { prefix, redis: await connectOnce(checked(url), {}) };
  const [password, stream] = await Promise.allSettled([
    readSecret(api, pusher.secret, pusher.key),
    tunnel(api, installation),
    // The built CLI loads ioredis at its first use, which can fill the wait for the tunnel.
    setImmediate().then(() => Redis),
  ]);
  if (password.status === "rejected") {
    if (stream.status === "fulfilled") stream.value.destroy();
    throw password.reason;
  }
  if (stream.status === "rejected") throw stream.reason;
  const Connector = connectorFor(stream.value);
  return {
    prefix,
    redis: await connectOnce(undefined, {
      username: pusher.username,
      password: password.value,
      Connector,
    }),
  };
}

async function tunnel(api: KubeApi, { redis }: Installation): Promise<Duplex> {
  const { pod, port } = redis.tunnel;
  try {
    const socket = await connectToPod(api, pod, port);
    if (!redis.tls) return socket;
    // The relay only passes bytes on, so TLS runs from here to Redis.
    const secure = tls.connect({ ...tlsOptions(redis), socket });
    await once(secure, "secureConnect", { signal: AbortSignal.timeout(5000) }).catch((error) => {
      socket.destroy();
      throw error;
    });
    return secure;
  } catch (error) {
    if (hasKind(error, "access", "unreachable")) throw error;
    const message = `Cannot reach Redis through the pod ${pod}: ${messageOf(error)}`;
    throw (await schedulingError(api, pod)) ?? new PromoteError("store_unreachable", message);
  }
}

/** The API server says only that the pod has no host. The scheduler says why. */
async function schedulingError(api: KubeApi, name: string): Promise<PromoteError | undefined> {
  const query = { fieldSelector: `metadata.name=${name}` };
  const [pod] = await podsOf(api, "app.kubernetes.io/name=promote", query).catch(() => []);
  const problem = pod?.status?.conditions?.find(
    ({ reason }) => reason === "Unschedulable",
  )?.message;
  if (!problem) return undefined;
  const lacksVolume = problem.includes("unbound immediate PersistentVolumeClaims");
  return new PromoteError("store_unreachable", `The pod ${name} cannot start: ${problem}`, {
    hint: lacksVolume ? NO_VOLUME_HINT : "Make room for it, or change its resources or placement.",
  });
}

/** Hands ioredis a stream that is already open. */
function connectorFor(stream: Duplex): RedisOptions["Connector"] {
  // It sets these TCP options on whatever it is given.
  const socket = Object.assign(stream, { setNoDelay() {}, setKeepAlive() {} });
  return class {
    check = () => true;
    connect = async () => socket;
    disconnect = () => stream.destroy();
  } as unknown as RedisOptions["Connector"];
}

/** The message leaves the URL out, since it may hold a password. */
function checked(url: string): string {
  if (/^rediss?:\/\//.test(url) && URL.canParse(url) && !/%(?![0-9a-f]{2})/i.test(url)) return url;
  throw new PromoteError("usage", "--redis-url is not a Redis URL.", {
    hint: "Write it as redis://user:password@host:6379, with special characters percent-encoded.",
  });
}
