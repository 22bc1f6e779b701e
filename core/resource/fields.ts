import * as z from "zod";
import { digestSchema } from "../digest.ts";
import { lockfileSchema, nameSchema } from "../lockfile.ts";
import { MAX_REPOSITORY_LENGTH, REPOSITORY_PATTERN } from "../oci/name.ts";
import { checksStatusSchema } from "./check-fields.ts";
import { checkSettingsSchema } from "./checks.ts";

// The CRD is generated from these schemas. A structural schema allows no unions, and `.refine()`
// does not reach it: rules go into `.meta()` as CEL. Others import only the types, by way of schema.ts,
// because building the schemas would add to every start of the CLI.

const cel = (rule: string, message: string) => ({
  "x-kubernetes-validations": [{ rule, message }],
});
const timestamp = z.string().meta({ format: "date-time" });

const minReadySchema = z.union([z.int(), z.string()]).meta({
  "x-kubernetes-int-or-string": true,
  maxLength: 4,
  ...cel(
    "type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')",
    "must be a count of at least 1, or a percentage from 1% to 100%",
  ),
});

const intervalSchema = z
  .string()
  .max(32)
  .regex(/^([0-9]+(s|m|h))+$/)
  .meta(
    cel(
      "duration(self) >= duration('1s') && duration(self) <= duration('24h')",
      "must be from 1s to 24h",
    ),
  );

const ociSourceSchema = z
  .object({
    repository: z
      .string()
      .max(MAX_REPOSITORY_LENGTH)
      .regex(REPOSITORY_PATTERN)
      .describe("HOST/PATH, without a tag. The bundle is there under the tag bundle-HEX."),
    pullSecret: z
      .string()
      .max(253)
      .optional()
      .describe("One of the chart's oci.pullSecrets. Without it, the first that has a login."),
  })
  .describe("A repository of an OCI registry that the installation allows.");

export const specSchema = z
  .object({
    digest: digestSchema.describe("The bundle to serve: sha256 of its uncompressed tar."),
    lockfile: lockfileSchema.meta({
      description:
        "What the bundle holds, as `promote build` wrote it. The operator checks it against the blob.",
      // Two appliers' lockfiles must replace each other, never merge.
      "x-kubernetes-map-type": "atomic",
    }),
    source: z
      .object({ oci: ociSourceSchema })
      .optional()
      .describe("Where the operator fetches the bundle whenever Redis lacks it."),
    pool: nameSchema
      .default("default")
      .describe("The pool to warm: the pods of this namespace whose pool label has this value."),
    minReady: minReadySchema
      .default(1)
      .describe(
        "Warm pods needed to admit a revision: a count, or a percentage of the ready pods.",
      ),
    checks: checkSettingsSchema.optional(),
    candidate: z
      .boolean()
      .optional()
      .describe(
        "Holds digest back once it is warm and starts. Leaves may name it, and the revision before stays current.",
      ),
    revisionHistoryLimit: z
      .int()
      .min(0)
      .max(50)
      .default(3)
      .describe(
        "Earlier revisions that stay admitted. Older ones retire an hour after their last leaf, or within minutes if they had none.",
      ),
    interval: intervalSchema
      .default("5m")
      .describe("How often to verify the store and the pods again, such as 30s, 5m or 1h."),
    suspend: z
      .boolean()
      .default(false)
      .describe("Stops verifying, warming and retiring. Admitted revisions stay admitted."),
  })
  .meta({
    description: "The bundle that should be ready, and where.",
    ...cel("self.digest == self.lockfile.digest", "digest must equal lockfile.digest"),
  });

const conditionSchema = z.object({
  type: z
    .string()
    .describe("Ready, Verified, Checked, Restorable, Isolated, CacheFull, Reconciling or Stalled."),
  status: z.enum(["True", "False", "Unknown"]).describe("Whether the condition holds."),
  reason: z.string().describe("A code for the cause."),
  message: z.string().describe("The cause, for people."),
  observedGeneration: z.int().describe("The generation that this condition is about."),
  lastTransitionTime: timestamp.describe("When the condition's status last changed."),
});

const podFailureSchema = z.object({
  pod: z.string().describe("The pod's name."),
  reason: z.string().describe("A code for the cause."),
  message: z.string().describe("The cause, for people."),
});

const signerSchema = z
  .object({
    key: digestSchema.describe("The hash of the public key, in DER."),
    name: z.string().optional().describe("Its name in the chart's verify.publicKeys."),
  })
  .describe("The trusted key whose signature covers it.");

const withheldSchema = z.object({
  digest: digestSchema.describe("The revision."),
  reason: z.string().describe("A code for the cause."),
  message: z.string().describe("The cause, for people."),
});

const revisionSchema = z.object({
  digest: digestSchema.describe("What a leaf gives as its configRef."),
  manifestDigest: digestSchema.describe("The hash of the manifest, which names every other part."),
  cacheDigest: digestSchema.describe("The fingerprint of an intact copy in a pod's cache."),
  pool: z.string().describe("The pool that is warm with it."),
  repository: z.string().optional().describe("Where it is fetched if Redis loses it."),
  readyAt: timestamp.describe("When it was admitted, or else when it was warm."),
  signer: signerSchema.optional(),
});

export const statusSchema = z
  .object({
    observedGeneration: z.int().default(-1).describe("The generation that this status is about."),
    conditions: z
      .array(conditionSchema)
      .meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] })
      .optional()
      .describe("The state of the current revision, following kstatus."),
    digest: digestSchema.optional().describe("The current admitted revision."),
    shortDigest: z.string().optional().describe("The first 12 hex digits of digest."),
    path: z.string().optional().describe("Where the current revision is in each pod."),
    pods: z
      .object({
        warm: z.int().describe("Ready pods that hold the wanted digest."),
        total: z.int().describe("Ready pods in the pool."),
        summary: z.string().describe("warm/total."),
        failures: z
          .array(podFailureSchema)
          .describe("Why pods are not warm. At most 20 are listed."),
      })
      .optional()
      .describe("The pool's progress."),
    revisions: z
      .array(revisionSchema)
      .optional()
      .describe("What a leaf may reference, newest first."),
    pending: revisionSchema
      .optional()
      .describe("The wanted revision, while it is warm and not admitted. Checks may run it."),
    candidates: z
      .array(revisionSchema)
      .optional()
      .describe("Revisions that are not admitted, and that a leaf may reference all the same."),
    withheld: z
      .array(withheldSchema)
      .optional()
      .describe("Revisions that may not run, because no trusted key is known to have signed them."),
    checks: checksStatusSchema.optional(),
    lastHandledPushAt: z.string().optional().describe("The pushed-at annotation last acted on."),
    lastHandledReconcileAt: z
      .string()
      .optional()
      .describe("The reconcile-requested-at annotation last acted on."),
  })
  .describe("What the operator has verified and warmed.");

export type Spec = z.output<typeof specSchema>;
export type OciSource = z.output<typeof ociSourceSchema>;
export type Status = z.output<typeof statusSchema>;
export type Condition = z.output<typeof conditionSchema>;
export type Revision = z.output<typeof revisionSchema>;
export type Signer = z.output<typeof signerSchema>;
export type PodFailure = z.output<typeof podFailureSchema>;
