import * as z from "zod";
import { messageOf, PromoteError } from "../error.ts";
import type { OciSource } from "../resource/schema.ts";
import { isWithin, parseRepository, type RepositoryName } from "./name.ts";

const list = z.array(z.string()).default([]);

/** The chart's `oci` values. They are the installation's to set, since pushers write the resource. */
export const registryPolicySchema = z.object({
  allowedRegistries: list,
  insecureRegistries: list,
  otherHosts: list,
  pullSecrets: list,
});

export type RegistryPolicy = z.infer<typeof registryPolicySchema>;

/** Throws unless the operator may read from this source. */
export function checkSource({ repository, pullSecret }: OciSource, policy: RegistryPolicy): void {
  const name = parsedSource(repository);
  const { allowedRegistries, pullSecrets } = policy;
  if (!allowedRegistries.some((scope) => isWithin(name, scope))) {
    const message = `The operator may not read ${name.name}. Allowed: ${allowedRegistries.join(", ") || "none"}.`;
    throw new PromoteError("RegistryNotAllowed", message);
  }
  if (pullSecret !== undefined && !pullSecrets.includes(pullSecret)) {
    const message = `The operator may not read the Secret ${pullSecret}. Allowed: ${pullSecrets.join(", ") || "none"}.`;
    throw new PromoteError("PullSecretUnusable", message);
  }
}

function parsedSource(repository: string): RepositoryName {
  try {
    return parseRepository(repository);
  } catch (error) {
    throw new PromoteError("RegistryNotAllowed", messageOf(error));
  }
}
