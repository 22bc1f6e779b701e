import { randomUUID } from "node:crypto";
import { ApiError } from "../../core/kube/api-error.ts";
import { runSettingsSchema } from "../../harness-lib/server/jobs/manifests.ts";

export const RUN_SETTINGS = runSettingsSchema.parse({
  metadata: { labels: { "app.kubernetes.io/component": "run" } },
  pod: { spec: { containers: [{ name: "run", image: "promote-cli:1" }] } },
});

/** Stands in for the API server, with no controller behind it. `objects` has a list for each kind. */
export function batchApi(promotedbundles: object[] = []) {
  const objects = { jobs: [], cronjobs: [], pods: [], promotedbundles };
  const refusal = (status: number, name: string) =>
    new ApiError(status, JSON.stringify({ message: name, details: { name } }));

  function create(kind: string, object) {
    const { name } = object.metadata;
    if (objects[kind].some((each) => each.metadata.name === name)) throw refusal(409, name);
    const made = { uid: randomUUID(), creationTimestamp: new Date().toISOString() };
    objects[kind].push({ ...object, metadata: { ...made, ...object.metadata } });
    return objects[kind].at(-1);
  }

  async function request(path: string, { method = "GET", body = undefined, query = {} } = {}) {
    const [kind, name] = path.split("/");
    if (method === "POST") return query.dryRun ? body : create(kind, body);
    if (!name) return { items: structuredClone(objects[kind]) };
    const at = objects[kind].findIndex((each) => each.metadata.name === name);
    if (at < 0) throw refusal(404, name);
    if (method === "PUT") objects[kind][at] = body;
    return method === "DELETE" ? objects[kind].splice(at, 1) : objects[kind][at];
  }

  const path = (_: string, ...segments: string[]) => segments.join("/");
  return { namespace: "test", path, request, create, objects };
}

/** A PromotedBundle whose revision is current. */
export function readyBundle(name: string, revision: { digest: string; pool: string }) {
  const conditions = [{ type: "Ready", status: "True", reason: "Ready", message: "" }];
  const status = {
    observedGeneration: 1,
    conditions,
    digest: revision.digest,
    revisions: [revision],
  };
  return { metadata: { name, generation: 1 }, spec: revision, status };
}

export function requestFor(source: string, more: object = {}) {
  const script = {
    name: "flow",
    path: "flow.mjs",
    cwd: "",
    dirs: [],
    files: { "flow.mjs": source },
  };
  return { bundle: "billing", options: {}, script, ...more };
}
