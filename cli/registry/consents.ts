import { join } from "node:path";
import type * as z from "zod";
import { digestOf, hexOf } from "../../core/digest.ts";
import { parseJson } from "../../core/oci/json.ts";
import { cacheDir, readCacheFile, writeCacheFile } from "../cache-file.ts";
import type { Locations } from "../resolve/locations.ts";

/**
 * What this user has agreed to for one project and one repository. It is kept on this machine: the
 * lockfile, which names the repository, may be a stranger's. If it is lost, the next push asks again.
 */
export function consentTo<T>(
  subject: "destination" | "personal files",
  schema: z.ZodType<T>,
  locations: Locations,
  repository: string,
) {
  const key = JSON.stringify([subject, locations.projectRoot, repository]);
  const path = join(cacheDir(locations, process.env), "consents", hexOf(digestOf(key)));
  const data = readCacheFile(path, key);
  return {
    given: data && parseJson(data, schema),
    record: (value: T) => writeCacheFile(path, key, Buffer.from(JSON.stringify(value))),
  };
}
