import type { KeyObject } from "node:crypto";
import { ed25519ph } from "@noble/curves/ed25519.js";
import { bundleFromJSON } from "@sigstore/bundle";
import { crypto, dsse } from "@sigstore/core";
import * as z from "zod";
import { SIGNATURE_PREDICATE } from "../../core/oci/signatures.ts";

/** A claim by the holder of some key that an artifact is theirs. */
export interface Signature {
  /** The digests of the OCI manifests that `message` names. */
  subjects: string[];
  /** The bytes that were signed. */
  message: Buffer;
  value: Buffer;
}

/** A trusted key may also sign attestations, and those approve nothing. */
const statementSchema = z.object({
  predicateType: z.literal(SIGNATURE_PREDICATE),
  subject: z.array(z.object({ digest: z.object({ sha256: z.string() }) })),
});

const simpleSigningSchema = z.object({
  critical: z.object({
    type: z.literal("cosign container image signature"),
    image: z.object({ "docker-manifest-digest": z.string() }),
  }),
});

/** cosign 3 takes the hash from an ECDSA key's curve. cosign 2 uses SHA-256 with every curve. */
const HASH_OF_CURVE: Record<string, string> = { secp384r1: "sha384", secp521r1: "sha512" };

/** Reads a Sigstore bundle, as cosign 3 writes it. Gives nothing for whatever is not a signature. */
export function parseBundle(bytes: Buffer): Signature | undefined {
  try {
    const { content } = bundleFromJSON(JSON.parse(bytes.toString()));
    if (content.$case !== "dsseEnvelope") return undefined;
    const { payloadType, payload, signatures } = content.dsseEnvelope;
    if (payloadType !== "application/vnd.in-toto+json" || !signatures[0]) return undefined;
    const { subject } = statementSchema.parse(JSON.parse(payload.toString()));
    return {
      subjects: subject.map(({ digest }) => `sha256:${digest.sha256}`),
      message: dsse.preAuthEncoding(payloadType, payload),
      value: signatures[0].sig,
    };
  } catch {
    return undefined;
  }
}

/** The same for a layer under a `.sig` tag, as cosign 2 writes it. */
export function parseSimpleSigning(payload: Buffer, base64: string): Signature | undefined {
  try {
    const { image } = simpleSigningSchema.parse(JSON.parse(payload.toString())).critical;
    const subjects = [image["docker-manifest-digest"]];
    return { subjects, message: payload, value: Buffer.from(base64, "base64") };
  } catch {
    return undefined;
  }
}

/** @sigstore/verify is not used, since it tries only one hash, and so refuses some keys that cosign takes. */
export function isSignedBy({ message, value }: Signature, key: KeyObject): boolean {
  if (crypto.verify(message, key, value)) return true;
  if (key.asymmetricKeyType === "ed25519") return isPrehashedEd25519(message, key, value);
  const hash = HASH_OF_CURVE[key.asymmetricKeyDetails?.namedCurve ?? ""];
  return hash !== undefined && crypto.verify(message, key, value, hash);
}

/** cosign 3 signs with Ed25519ph, which Node lacks. */
function isPrehashedEd25519(message: Buffer, key: KeyObject, value: Buffer): boolean {
  const point = Buffer.from(key.export({ format: "jwk" }).x ?? "", "base64url");
  const isWhole = value.length === ed25519ph.lengths.signature;
  return isWhole && ed25519ph.verify(value, message, point, { zip215: false });
}
