import type { V1Secret } from "@kubernetes/client-node";
import type { KubeApi } from "../../core/kube/api.ts";
import { WatchCache } from "../../core/kube/watch-cache.ts";

/** Where the model's key is, unless the chart names another Secret. The harness's Role names it too. */
const SECRET = "promote-model";

/** Follows that Secret, so that it can be made after the chart is installed, and changed at any time. */
export function watchModelKey(
  api: KubeApi,
  onKey: (key: string | undefined) => void,
  onError: (error: unknown) => void,
): WatchCache<V1Secret> {
  return new WatchCache<V1Secret>(api, api.path("v1", "secrets"), {
    query: { fieldSelector: `metadata.name=${SECRET}` },
    onChange: (_, secret) => {
      const key = secret?.data?.apiKey;
      onKey(key && Buffer.from(key, "base64").toString().trim());
    },
    onError,
  });
}
