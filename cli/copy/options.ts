import { PromoteError } from "../../core/error.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { parseRepository } from "../../core/oci/name.ts";
import { refuseBadNames } from "../build-options.ts";
import type { CheckRequests } from "../cluster/apply.ts";

/** The plain cluster options are the source's. */
export interface CopyOptions extends ClusterOptions, CheckRequests {
  revision?: string;
  fromOci?: string;
  toKubeconfig?: string;
  toContext?: string;
  toNamespace?: string;
  toOci?: string;
  plainHttp?: boolean;
  fromPlainHttp?: boolean;
  toPlainHttp?: boolean;
  signatures: boolean;
  /** False for a target whose resource is to name no registry. */
  source: boolean;
  name?: string;
  pool?: string;
  pullSecret?: string;
  out?: string;
  apply: boolean;
  wait: boolean;
  timeout?: number;
  candidate?: boolean;
  takeOver?: boolean;
  yes?: boolean;
}

/** Refuses what makes no sense before anything is read, and spells each repository in its one way. */
export function settleCopyOptions(given: CopyOptions): CopyOptions {
  const refuse = (message: string, hint: string) => new PromoteError("usage", message, { hint });
  // An unset shell variable would otherwise choose the default cluster or namespace.
  const empty = Object.entries(given).find(([, value]) => value === "")?.[0];
  if (empty) throw refuse(`${flagOf(empty)} is empty.`, "Give it a value, or leave it out.");
  if (!targetCluster(given) && !given.toOci)
    throw refuse("The copy has no target.", "Give --to-namespace, --to-context or --to-oci.");
  const idle = NEED_CLUSTER.find((key) => given[key] !== undefined);
  if (idle && !targetCluster(given))
    throw refuse(
      `${flagOf(idle)} is about a cluster, and the target is a registry alone.`,
      "Add --to-namespace or --to-context.",
    );
  refuseBadNames(given);
  const [fromOci, toOci] = [given.fromOci, given.toOci].map(
    (name) => name && parseRepository(name).name,
  );
  if (fromOci && fromOci === toOci)
    throw refuse(`${toOci} is both the source and the target.`, "Check --to-oci.");
  return {
    ...given,
    fromOci,
    toOci,
    fromPlainHttp: given.fromPlainHttp ?? given.plainHttp,
    toPlainHttp: given.toPlainHttp ?? given.plainHttp,
  };
}

const NEED_CLUSTER = ["candidate", "skipChecks", "retryChecks", "takeOver"] as const;

/** What no --to option changes is as at the source. Gives nothing if no cluster is a target. */
export function targetCluster(options: CopyOptions): ClusterOptions | undefined {
  const { toKubeconfig, toContext, toNamespace } = options;
  if (!toKubeconfig && !toContext && !toNamespace) return undefined;
  return {
    kubeconfig: toKubeconfig ?? options.kubeconfig,
    // A context's name means something only in its own file.
    context: toContext ?? (toKubeconfig ? undefined : options.context),
    namespace: toNamespace ?? options.namespace,
  };
}

function flagOf(key: string): string {
  return `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}
