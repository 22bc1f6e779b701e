import { unpackBundle } from "../../core/bundle/unpack.ts";
import { shortDigest } from "../../core/digest.ts";
import type { ClusterOptions } from "../../core/kube/config.ts";
import { fetchBundle } from "../cluster/fetch-bundle.ts";
import type { Outcome } from "../output/print.ts";
import { count, table } from "../output/style.ts";

export async function pull(
  options: ClusterOptions & { redisUrl?: string },
  reference: string,
  folder?: string,
): Promise<Outcome> {
  const bundle = await fetchBundle(reference, options);
  const { digest, parts } = bundle;
  const path = folder ?? `bundle-${shortDigest(digest)}`;
  await unpackBundle(bundle, path);
  const files = parts.reduce((sum, part) => sum + part.files.length, 0);
  return {
    json: { digest, path, files },
    text: table([
      ["bundle", `${digest} (verified)`],
      ["unpacked", `${count(files, "file")} and manifest.json in ${path}`],
    ]),
  };
}
