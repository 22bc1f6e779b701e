import { PromoteError } from "../../core/error.ts";
import type { OciSource, Signer } from "../../core/resource/schema.ts";
import type { OpenRepository } from "../registry/open.ts";
import type { Subject } from "../registry/subject.ts";
import { findSigner } from "./find-signer.ts";
import type { Keyring } from "./keys.ts";

export type FindSigner = (source: OciSource, subject: Subject) => Promise<Signer>;

/** What an installation that demands signatures gives its controller. */
export interface SignaturePolicy {
  keyring: Keyring;
  findSigner: FindSigner;
}

const DEADLINE_MS = 60_000;

export function signaturePolicy(keyring: Keyring, open: OpenRepository): SignaturePolicy {
  return {
    keyring,
    async findSigner(source, subject) {
      const deadline = AbortSignal.timeout(DEADLINE_MS);
      const repository = open(source, deadline);
      try {
        return await findSigner(repository, subject, keyring);
      } catch (error) {
        if (!deadline.aborted) throw error;
        const message = `${repository.name} did not give the signatures in ${DEADLINE_MS / 1000} s.`;
        throw new PromoteError("RegistryTimeout", message);
      } finally {
        repository.close();
      }
    },
  };
}
