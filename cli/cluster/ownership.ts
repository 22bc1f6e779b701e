import type { PromotedBundle, Spec } from "../../core/resource/schema.ts";

export const FIELD_MANAGER = "promote";

const MARKS: Record<string, string> = {
  "kustomize.toolkit.fluxcd.io/name": "Flux",
  "helm.toolkit.fluxcd.io/name": "Flux",
  "argocd.argoproj.io/tracking-id": "Argo CD",
  "argocd.argoproj.io/instance": "Argo CD",
  "meta.helm.sh/release-name": "Helm",
};

/** The tool that would put the spec back if promote changed it, if there is one. */
export function managingTool({ metadata }: PromotedBundle): string | undefined {
  const keys = Object.keys({ ...metadata.labels, ...metadata.annotations });
  const marked = keys.map((key) => MARKS[key]).find(Boolean);
  return marked ?? toolThatOwns(metadata, "digest");
}

/** The tool that would set `spec.candidate` again if promote removed it, if there is one. */
export function candidateOwner({ metadata }: PromotedBundle): string | undefined {
  return toolThatOwns(metadata, "candidate");
}

function toolThatOwns({ managedFields }: PromotedBundle["metadata"], field: keyof Spec) {
  // kubectl is a person, who does not sync.
  return managedFields?.find(({ manager, fieldsV1 }) => {
    const spec = (fieldsV1 as { "f:spec"?: object } | undefined)?.["f:spec"] ?? {};
    return `f:${field}` in spec && manager !== FIELD_MANAGER && !manager.startsWith("kubectl");
  })?.manager;
}
