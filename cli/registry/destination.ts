import * as z from "zod";
import { PromoteError } from "../../core/error.ts";
import { isWithin, parseRepository } from "../../core/oci/name.ts";
import type { Locations } from "../resolve/locations.ts";
import { consentTo } from "./consents.ts";
import { dockerLogin } from "./docker-login.ts";

/**
 * Throws if nothing but the lockfile names the repository. A bundle without personal files may still
 * hold what only this user can read, such as a plugin from a private git repository.
 */
export async function refuseUnconfirmed(
  repository: string,
  locations: Locations,
  { isTyped, allowedByCluster }: { isTyped: boolean; allowedByCluster: string[] },
): Promise<void> {
  const name = parseRepository(repository);
  if (allowedByCluster.some((scope) => isWithin(name, scope))) return;
  const consent = consentTo("destination", z.boolean(), locations, repository);
  if (consent.given) return;
  if (isTyped || (await dockerLogin(name, process.env))) return consent.record(true);
  throw new PromoteError(
    "registry_unconfirmed",
    `Nothing was sent: only the lockfile names ${repository}, and this machine has no login for it.`,
    { hint: `If the bundle is to go there, log in, or pass --oci ${repository} once.` },
  );
}
