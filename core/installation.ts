import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import * as z from "zod";
import { PromoteError } from "./error.ts";
import type { KubeApi } from "./kube/api.ts";
import { ignoreNotFound } from "./kube/api-error.ts";
import { spendingLimitsSchema } from "./leaf/spending-limits.ts";
import { modelProviderSchema } from "./model-provider.ts";
import { registryPolicySchema } from "./oci/policy.ts";

/** The chart describes an installation in this ConfigMap, for the services and the CLI alike. */
const CONFIG_MAP = "promote";

const installationSchema = z.object({
  version: z.string(),
  /** The bundle formats that the operator and the harness read. */
  formatVersions: z.array(z.int()),
  /** What a bundle may require of its harness. */
  features: z.array(z.string()).default([]),
  /** The label whose value names a pod's pool. */
  poolLabel: z.string(),
  /** The chart's pools. Pods of one's own may make up others. */
  pools: z.array(z.string()).default([]),
  /** Those that may be without a pod until one is needed. */
  elasticPools: z.array(z.string()).optional(),
  modelProvider: modelProviderSchema.optional(),
  spending: spendingLimitsSchema.optional(),
  oci: registryPolicySchema.prefault({}),
  redis: z.object({
    keyPrefix: z.string(),
    host: z.string(),
    port: z.int(),
    username: z.string().optional(),
    tls: z.object({ ca: z.string().optional() }).optional(),
    /** Where a laptop tunnels to: Redis itself, or the relay to an external one. */
    tunnel: z.object({ pod: z.string(), port: z.int() }),
    /** The credential that reaches only the bundle keys. */
    pusher: z.object({ username: z.string(), secret: z.string(), key: z.string() }),
  }),
  /** The Secret with the harness's bearer token, and the port of its HTTP/2 listener. */
  harness: z.object({ secret: z.string(), key: z.string(), port: z.int() }).optional(),
});

export type Installation = z.infer<typeof installationSchema>;

export function parseInstallation(json: string): Installation {
  return installationSchema.parse(JSON.parse(json));
}

export function tlsOptions({ host, tls }: Installation["redis"]): ConnectionOptions | undefined {
  // SNI does not allow an address.
  return tls && { ...tls, host, servername: isIP(host) ? undefined : host };
}

export async function readInstallation(api: KubeApi): Promise<Installation> {
  const configMap = await api
    .request<{ data?: Record<string, string> }>(api.path("v1", "configmaps", CONFIG_MAP))
    .catch(ignoreNotFound);
  const json = configMap?.data?.["installation.json"];
  if (!json) {
    const message = `promote is not installed in the namespace "${api.namespace}" of ${api.server}.`;
    throw new PromoteError("not_installed", message);
  }
  return parseInstallation(json);
}

export async function readSecret(api: KubeApi, name: string, key: string): Promise<string> {
  const secret = await api
    .request<{ data?: Record<string, string> }>(api.path("v1", "secrets", name))
    .catch(ignoreNotFound);
  const value = secret?.data?.[key];
  if (!value) {
    throw new PromoteError("not_installed", `The Secret ${name} with the key ${key} is missing.`, {
      hint: "Create it, or upgrade the chart without an existingSecret so that it generates one.",
    });
  }
  return Buffer.from(value, "base64").toString();
}
