import { formatLockfile, type Lockfile } from "../../core/lockfile.ts";
import { fromCluster } from "../copy/from-cluster.ts";
import { fromRegistry } from "../copy/from-registry.ts";
import { type CopyOptions, settleCopyOptions, targetCluster } from "../copy/options.ts";
import type { Original } from "../copy/original.ts";
import { confirmNewReaders } from "../copy/personal.ts";
import { summarizeCopy } from "../copy/summary.ts";
import { planForCluster, toCluster } from "../copy/to-cluster.ts";
import { newReadersOfRepository, toRegistry } from "../copy/to-registry.ts";
import { writeAtomically } from "../lockfile-io.ts";
import type { Outcome } from "../output/print.ts";
import { Session } from "../push/session.ts";

/** Carries one digest, with its lockfile, from a namespace or a registry to another, or to one of each. */
export async function copy(given: CopyOptions, reference: string): Promise<Outcome> {
  const options = settleCopyOptions(given);
  const original = options.fromOci
    ? await fromRegistry(options.fromOci, reference, options)
    : await fromCluster(reference, options);
  const bundle = await original.read();

  const target = targetCluster(options);
  const session = target && new Session(target);
  try {
    const plan = session && (await planForCluster(session, original, bundle, options));
    const lockfile = plan?.lockfile ?? lockfileForRegistry(original, options);
    const { toOci, out } = options;
    if (lockfile.personalFiles || original.isLockfileMadeUp) {
      const ofRegistry = toOci && (await newReadersOfRepository(toOci, bundle, options));
      const readers = [ofRegistry, plan?.newReaders].flatMap((text) => text || []);
      await confirmNewReaders(original, bundle.manifest, readers, options.yes);
    }
    if (out) writeAtomically(out, formatLockfile(lockfile));

    // The registry is first, since the target's operator looks there for the signatures.
    const artifact = toOci
      ? await toRegistry(toOci, { bundle, lockfile }, original, options)
      : undefined;
    const arrived = plan && (await toCluster(session, bundle, plan, { ...options, ...target }));
    const cluster = arrived && { ...arrived, api: session.api, target };
    return summarizeCopy({ original, lockfile, artifact, cluster }, options);
  } finally {
    session?.close();
  }
}

function lockfileForRegistry({ lockfile }: Original, options: CopyOptions): Lockfile {
  const { name = lockfile.options.name, pool = lockfile.options.pool, toOci, pullSecret } = options;
  return { ...lockfile, options: { ...lockfile.options, name, pool, oci: toOci, pullSecret } };
}
