import { shortDigest } from "../digest.ts";
import type { PromotedBundle, Signer } from "./schema.ts";

export function describeSigner({ key, name }: Signer): string {
  return name ? `${name} (key ${shortDigest(key)})` : `key ${shortDigest(key)}`;
}

/** Whether the operator keeps a revision from running, for want of a trusted signature. */
export function isWithheld({ status }: PromotedBundle, digest: string): boolean {
  return status?.withheld?.some((each) => each.digest === digest) ?? false;
}
