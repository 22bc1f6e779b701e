import { existsSync } from "node:fs";
import { join } from "node:path";
import { unpackBundle } from "../../core/bundle/unpack.ts";
import { digestSchema } from "../../core/digest.ts";
import { hasReason } from "../../core/error.ts";
import { copyName } from "../../core/sandbox/paths.ts";
import type { Store } from "../../core/store/keys.ts";
import { readBundle } from "../../core/store/read.ts";

/** For a harness that wants files: gives the folder of a verified bundle, complete or absent. */
export async function unpackConfig(
  store: Store,
  digest: string,
  root = "/tmp/sh-config",
): Promise<string> {
  const folder = join(root, copyName(digestSchema.parse(digest)));
  if (existsSync(folder)) return folder;
  await unpackBundle(await readBundle(store, digest), folder).catch((error) => {
    // Another leaf got there first.
    if (!hasReason(error, "destination_exists")) throw error;
  });
  return folder;
}
