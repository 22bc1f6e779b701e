import * as z from "zod";
import { specSchema, statusSchema } from "./fields.ts";
import { API_VERSION, GROUP, KIND, PLURAL } from "./names.ts";

export function customResourceDefinition() {
  const ready = '.status.conditions[?(@.type=="Ready")]';
  const column = (name: string, jsonPath: string, type = "string") => ({ name, type, jsonPath });
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: {
      name: `${PLURAL}.${GROUP}`,
      // Deleting a CRD deletes every resource of its kind, in every namespace.
      annotations: { "helm.sh/resource-policy": "keep" },
    },
    spec: {
      group: GROUP,
      scope: "Namespaced",
      names: { kind: KIND, plural: PLURAL, singular: KIND.toLowerCase(), shortNames: ["pb"] },
      versions: [
        {
          name: API_VERSION.slice(GROUP.length + 1),
          served: true,
          storage: true,
          subresources: { status: {} },
          additionalPrinterColumns: [
            column("Ready", `${ready}.status`),
            column("Warm", ".status.pods.summary"),
            column("Digest", ".status.shortDigest"),
            column("Status", `${ready}.message`),
            column("Age", ".metadata.creationTimestamp", "date"),
          ],
          schema: { openAPIV3Schema: openApiSchema() },
        },
      ],
    },
  };
}

function openApiSchema() {
  const root = z
    .object({ spec: specSchema, status: statusSchema.default({ observedGeneration: -1 }) })
    .meta({
      description: "A Claude Code workflow, verified and pre-warmed across a pool of sandbox pods.",
      // A ControllerRevision's name and label both carry the resource's name.
      "x-kubernetes-validations": [
        { rule: "size(self.metadata.name) <= 63", message: "name must be at most 63 characters" },
      ],
    });
  const schema = z.toJSONSchema(root, {
    target: "openapi-3.0",
    io: "input",
    override({ jsonSchema }) {
      if (jsonSchema["x-kubernetes-int-or-string"]) delete jsonSchema.anyOf;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
    },
  });
  const standard = {
    apiVersion: { type: "string" },
    kind: { type: "string" },
    metadata: { type: "object" },
  };
  return { ...schema, properties: { ...standard, ...schema.properties } };
}
