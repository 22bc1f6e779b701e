import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { KubeApi } from "../../core/kube/api.ts";
import { listBundles } from "../../core/resource/read.ts";
import { latestDigest, resolveBundle } from "../../core/resource/reference.ts";
import { listedRevisions, type PromotedBundle } from "../../core/resource/schema.ts";
import { printable } from "../output/style.ts";

export interface Target {
  digest: string;
  /** The PromotedBundle that has it. */
  bundle: PromotedBundle;
}

/**
 * The revision that `--bundle` names, or else the one that this machine builds now. The lockfile's
 * would give scores for files that have been edited since.
 */
export async function revisionToTest(api: KubeApi, given: string | undefined): Promise<Target> {
  const { digest, name } =
    given === undefined
      ? await buildHere()
      : { digest: await resolveBundle(api, given, latestDigest), name: given };
  const holders = (await listBundles(api)).filter(({ status }) =>
    listedRevisions(status).some((revision) => revision.digest === digest),
  );
  const bundle = holders.find(({ metadata }) => metadata.name === name) ?? holders[0];
  if (bundle) return { digest, bundle };
  const subject =
    given === undefined ? `This project's ${shortDigest(digest)}` : shortDigest(digest);
  throw new PromoteError("config_not_ready", `${subject} is not in the pool.`, {
    hint: "Run `promote push --candidate` first, or name another revision with --bundle.",
  });
}

async function buildHere() {
  const { buildBundle } = await import("../build-bundle.ts");
  const { bundle, lockfile } = buildBundle({});
  const denied = lockfile.dropped
    .filter(({ name, reason }) => reason === "user_denied" && name.startsWith("evals/"))
    .map(({ name }) => name);
  if (bundle.manifest.evals) {
    if (denied.length > 0) {
      process.stderr.write(`Warning: a deny pattern keeps back ${printable(denied.join(", "))}.\n`);
    }
    return { digest: bundle.digest, name: lockfile.options.name };
  }
  throw new PromoteError("unknown_eval_case", "No case in .claude/evals travels.", {
    hint:
      denied.length > 0
        ? `A deny pattern keeps back ${denied.join(", ")}. Remove it, and push with --candidate.`
        : "docs/evals.md shows how to write one.",
  });
}

export async function revisionToCompare(api: KubeApi, given: string, target: Target) {
  const { metadata, status } = target.bundle;
  const digest =
    given === "current" ? status?.digest : await resolveBundle(api, given, latestDigest);
  if (digest && digest !== target.digest) return digest;
  const message = digest
    ? `--against ${given} is ${shortDigest(digest)}, the revision under test.`
    : `${metadata.name} has no current revision yet.`;
  throw new PromoteError("usage", message, {
    hint: "Push a change with --candidate, or name an earlier revision from `promote history`.",
  });
}
