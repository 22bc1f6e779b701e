import type { PodFailure } from "../../core/resource/schema.ts";
import type { Placement } from "../../core/store/pins.ts";
import type { PodKeeper } from "../pods/pod-keeper.ts";
import { samePlacement } from "./target.ts";

/** A revision that a pod has no room for. */
export interface Misfit extends PodFailure {
  digest: string;
}

export function findMisfits(
  target: Placement,
  history: Placement[],
  keepersOf: (pool: string) => PodKeeper[],
): Misfit[] {
  const earlier = history.filter((entry) => !samePlacement(entry, target));
  const byPool = Map.groupBy([target, ...earlier], ({ pool }) => pool);
  return [...byPool].flatMap(([pool, placements]) =>
    keepersOf(pool).flatMap(({ pod, failures }) =>
      placements.flatMap(({ digest }) => {
        const problem = failures.problem(digest);
        return problem?.reason === "DiskFull" ? [{ digest, pod: pod.name, ...problem }] : [];
      }),
    ),
  );
}
