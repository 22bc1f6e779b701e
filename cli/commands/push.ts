import { buildBundle } from "../build-bundle.ts";
import type { Outcome } from "../output/print.ts";
import { checkLocally } from "../push/guards.ts";
import type { PushOptions } from "../push/options.ts";
import { send, sendWithoutCluster } from "../push/send.ts";
import { isForRegistryAlone, openSession } from "../push/source.ts";

export async function push(options: PushOptions): Promise<Outcome> {
  if (options.watch) return (await import("../push/watch.ts")).pushOnEverySave(options);
  const built = checkLocally(buildBundle(options), options);
  if (isForRegistryAlone(built, options)) return sendWithoutCluster(built, options);
  const session = openSession(built, options);
  return send(built, session, options).finally(() => session.close());
}
