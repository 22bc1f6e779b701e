import { PromoteError } from "../../core/error.ts";
import type { PoolNeeds, Probe } from "../../core/leaf/pool-needs.ts";
import { variablesIn } from "../workspace/environ.ts";
import type { Pod, Pods } from "./pods.ts";

/**
 * Says what a pool lacks, so that a push can stop before it uploads. It only reads, and so takes no
 * lease and does not wait behind leaves.
 */
export async function probePool(
  pods: Pick<Pods, "ready" | "stateOf" | "openShell">,
  { pool, path, programs, variables }: Probe,
): Promise<PoolNeeds> {
  // In the middle of a rollout, the newest pod is what the pool is about to be.
  const createdAt = (pod: Pod) => new Date(pods.stateOf(pod)?.metadata?.creationTimestamp ?? 0);
  const [pod] = pods
    .ready()
    .filter((each) => each.pool === pool)
    .sort((a, b) => createdAt(b).getTime() - createdAt(a).getTime());
  if (!pod) throw new PromoteError("PoolEmpty", `The pool "${pool}" has no ready pod to probe.`);

  const shell = pods.openShell(pod);
  const outputOf = async (argv: string[]) => {
    const { exitCode, output } = await shell.call(argv);
    if (exitCode === 0) return output;
    throw new PromoteError("ExecFailed", `Cannot probe ${pod.name}: exit code ${exitCode}.`);
  };
  try {
    const absent = await outputOf(["leaf_missing_programs", path, ...programs]);
    const present = variablesIn(await outputOf(["cat", "/proc/self/environ"]));
    return {
      programs: absent.toString().split("\n").filter(Boolean),
      variables: variables.filter((name) => !present.has(name)),
    };
  } finally {
    shell.close();
  }
}
