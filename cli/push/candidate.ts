import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { Installation } from "../../core/installation.ts";
import type { PromotedBundle } from "../../core/resource/schema.ts";
import type { Built } from "../build-bundle.ts";
import type { PushOptions } from "./options.ts";

/** Under `--watch` a save must cost no model call, nor get past the cases by deleting them. */
export function isCandidate(
  { bundle }: Pick<Built, "bundle">,
  existing: PromotedBundle | undefined,
  { version }: Installation,
  { candidate, watch }: Pick<PushOptions, "candidate" | "watch">,
): boolean {
  // Its operator would overlook the field, and make the revision current.
  if (candidate && /^0\.[12]\./.test(version)) {
    throw new PromoteError("usage", `The cluster has promote ${version}, without candidates.`, {
      hint: "Upgrade the chart.",
    });
  }
  if (candidate || !watch) return candidate === true;
  const hadEvals = existing?.spec.lockfile.evals;
  return Boolean(bundle.manifest.evals ?? hadEvals ?? existing?.spec.candidate);
}

export function describeCandidate({ spec, status }: PromotedBundle, clusterFlags: string): string {
  const digest = shortDigest(spec.digest);
  return [
    status?.digest ? `${shortDigest(status.digest)} stays current` : "no revision is current yet",
    `try it:    promote run --bundle ${digest}${clusterFlags}`,
    `admit it:  promote accept ${digest}${clusterFlags}`,
  ].join("\n");
}
