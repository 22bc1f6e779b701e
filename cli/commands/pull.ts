import { shortDigest } from "../../core/digest.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { unpackStored } from "../../core/store/unpack-stored.ts";
import { openStored } from "../cluster/open-stored.ts";
import type { Outcome } from "../output/print.ts";
import { count, table } from "../output/style.ts";

export async function pull(
  options: ClusterOptions & { redisUrl?: string },
  reference: string,
  folder?: string,
): Promise<Outcome> {
  using stored = await openStored([reference], options);
  const [digest] = stored.digests;
  const path = folder ?? `bundle-${shortDigest(digest)}`;
  const files = await unpackStored(stored.store, digest, path);
  return {
    json: { digest, path, files },
    text: table([
      ["bundle", `${digest} (verified)`],
      ["unpacked", `${count(files, "file")} and manifest.json in ${path}`],
    ]),
  };
}
