import { type KubeApi, MERGE_PATCH } from "../core/kube/api.ts";
import { ignoreNotFound, isStatus } from "../core/kube/api-error.ts";
import { execInPod } from "../core/kube/pod-stream.ts";
import { listHistory, toControllerRevision } from "../core/resource/history.ts";
import { bundlesPath } from "../core/resource/names.ts";
import type { PromotedBundle } from "../core/resource/schema.ts";
import { PodCache } from "../core/sandbox/cache.ts";
import type { Cluster } from "./world.ts";

export function liveCluster(api: KubeApi): Cluster {
  const revisionsPath = (...name: string[]) => api.path("apps/v1", "controllerrevisions", ...name);
  return {
    async writeStatus({ metadata }, status) {
      const written = await api.request<PromotedBundle>(bundlesPath(api, metadata.name, "status"), {
        method: "PATCH",
        contentType: "application/json-patch+json",
        query: { fieldManager: "promote-operator" },
        body: [
          // The server answers 409 if it holds another version, which a recreated resource is too.
          { op: "replace", path: "/metadata/resourceVersion", value: metadata.resourceVersion },
          { op: "add", path: "/status", value: status },
        ],
      });
      return written.metadata.resourceVersion;
    },

    listHistory: (bundle) => listHistory(api, bundle),

    async saveHistory(bundle, entry) {
      const body = toControllerRevision(bundle, entry);
      try {
        await api.request(revisionsPath(), { method: "POST", body });
      } catch (error) {
        if (!isStatus(error, 409)) throw error;
        await api.request(revisionsPath(body.metadata.name), {
          method: "PATCH",
          contentType: MERGE_PATCH,
          body: { revision: body.revision, metadata: { annotations: body.metadata.annotations } },
        });
      }
    },

    async deleteHistory(bundle, entry) {
      const { name } = toControllerRevision(bundle, entry).metadata;
      await api.request(revisionsPath(name), { method: "DELETE" }).catch(ignoreNotFound);
    },

    async openCache({ name, cacheContainer }) {
      return new PodCache(await execInPod(api, { pod: name, container: cacheContainer }, ["sh"]));
    },
  };
}
