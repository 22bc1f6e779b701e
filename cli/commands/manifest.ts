import { stringify } from "yaml";
import { resourceFor, sourceOf } from "../../core/resource/from-lockfile.ts";
import { settleSource } from "../build-options.ts";
import type { Outcome } from "../output/print.ts";
import { requireLockfile } from "../project-lockfile.ts";
import { locate } from "../resolve/locations.ts";

export async function manifest(
  options: { project?: string; namespace?: string; oci?: string; pullSecret?: string },
  path?: string,
): Promise<Outcome> {
  const lockfile = requireLockfile(
    path ?? locate(options.project).lockfile,
    "Run `promote build` first.",
  );
  const bare = resourceFor(lockfile);
  const resource = {
    ...bare,
    metadata: { ...bare.metadata, namespace: options.namespace },
    spec: { ...bare.spec, source: sourceOf(settleSource(options, lockfile.options)) },
  };
  // Kubernetes reads YAML 1.1, where an unquoted `on` or `1_000` is not a string.
  const text = stringify(resource, {
    defaultStringType: "QUOTE_DOUBLE",
    defaultKeyType: "PLAIN",
    lineWidth: 0,
  });
  return { json: resource, text: text.trimEnd() };
}
