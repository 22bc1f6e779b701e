import { conditionOf, type PromotedBundle } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import type { Checks } from "../checks/checks.ts";
import type { PodKeeper } from "../pods/pod-keeper.ts";
import type { Observation } from "./decide.ts";
import type { History } from "./history.ts";
import type { Pass } from "./pass.ts";
import { samePlacement } from "./target.ts";

/** The target's pool, at one moment. */
interface PoolState extends Pick<Observation, "elastic" | "now"> {
  keepers: PodKeeper[];
  /** When its pods began to be warmed with the target. */
  since: number;
}

/** Gathers all that `decide` judges by. */
export function observe(
  { bundle, target, verdict: { problem, verified } }: Pass,
  history: History,
  checks: Checks,
  { keepers, elastic, since, now }: PoolState,
): Observation {
  const { spec, status } = bundle;
  const environments = keepers.map(({ pod }) => pod.environment);
  const pool = { environments, template: elastic?.template };
  const admitted = history.admissionOf(target);
  const isCurrent = samePlacement(history.entries[0], target);
  return {
    spec,
    digest: target.digest,
    bytes: verified?.copy.bytes ?? 0,
    problem,
    isCurrent,
    wasAdmitted: admitted !== undefined,
    isCandidate: target.isCandidate && !isCurrent,
    listedAs: listingOf(bundle, target),
    checks: verified && checks.observe({ bundle, target, verified, admitted, pool }),
    wasReady:
      conditionOf(status, "Ready")?.status === "True" &&
      samePlacement(status?.revisions?.[0], target),
    pods: keepers.map((keeper) => ({
      name: keeper.pod.name,
      isolated: keeper.pod.isolated,
      warmth: keeper.warmth(target.digest),
      since: Math.max(since, keeper.busySince),
    })),
    elastic,
    now,
  };
}

function listingOf({ status }: PromotedBundle, target: Placement): Observation["listedAs"] {
  if (samePlacement(status?.pending, target)) return "pending";
  return status?.revisions?.some((each) => samePlacement(each, target)) ? "revision" : undefined;
}
