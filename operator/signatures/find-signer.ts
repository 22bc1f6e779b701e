import { shortDigest } from "../../core/digest.ts";
import { PromoteError } from "../../core/error.ts";
import type { Descriptor } from "../../core/oci/manifest.ts";
import type { Repository } from "../../core/oci/repository.ts";
import { listSignatures, MAX_SIGNATURE_BYTES, SIGSTORE_BUNDLE } from "../../core/oci/signatures.ts";
import type { Signer } from "../../core/resource/schema.ts";
import { artifactOfSubject, type Subject } from "../registry/subject.ts";
import { isSignedBy, parseBundle, parseSimpleSigning, type Signature } from "./cosign.ts";
import type { Keyring } from "./keys.ts";

/** Gives the trusted key that has signed this very bundle, or throws why there is none. */
export async function findSigner(
  repository: Repository,
  subject: Subject,
  { keys, faults }: Keyring,
): Promise<Signer> {
  const artifact = (await artifactOfSubject(repository, subject)).digest;
  const { signatures, failure } = await readSignatures(repository, artifact);
  const covers = ({ subjects }: Signature) => subjects.includes(artifact);
  const keyOf = (candidates: Signature[]) =>
    keys.find(({ publicKey }) => candidates.some((each) => isSignedBy(each, publicKey)));

  const key = keyOf(signatures.filter(covers));
  if (key) return key.signer;
  if (failure) throw failure;

  const name = shortDigest(subject.digest);
  const remedy = `To sign it: cosign sign --key KEY ${repository.name}@${artifact}`;
  if (signatures.length === 0)
    throw new PromoteError("Unsigned", `${name} is not signed. ${remedy}`);
  if (!signatures.some(covers) || keyOf(signatures)) {
    const message = `The signature that is attached to ${name} is for another digest. ${remedy}`;
    throw new PromoteError("SignatureMismatch", message);
  }
  const cause = `${name} is signed, but not by a key in verify.publicKeys.`;
  throw new PromoteError("SignerUntrusted", [cause, ...faults, remedy].join(" "));
}

/** One that cannot be fetched counts only if no other will do. */
async function readSignatures(repository: Repository, artifact: string) {
  const layers = (await listSignatures(repository, artifact)).flatMap((each) => each.layers);
  const signatures: Signature[] = [];
  let failure: unknown;
  for (const layer of layers) {
    try {
      const signature = parseLayer(layer, await repository.getBlob(layer, MAX_SIGNATURE_BYTES));
      if (signature) signatures.push(signature);
    } catch (error) {
      failure ??= error;
    }
  }
  return { signatures, failure };
}

function parseLayer({ mediaType, annotations }: Descriptor, bytes: Buffer): Signature | undefined {
  if (mediaType === SIGSTORE_BUNDLE) return parseBundle(bytes);
  return parseSimpleSigning(bytes, annotations?.["dev.cosignproject.cosign/signature"] ?? "");
}
