import { createPublicKey, type KeyObject } from "node:crypto";
import * as z from "zod";
import { digestOf } from "../../core/digest.ts";
import type { Signer } from "../../core/resource/schema.ts";

export interface TrustedKey {
  signer: Signer;
  publicKey: KeyObject;
}

/** Who may sign. With no usable key in it, nobody may. */
export interface Keyring {
  keys: TrustedKey[];
  /** What is wrong with each key that is left out. */
  faults: string[];
}

const entriesSchema = z.array(z.object({ name: z.string().optional(), key: z.string() }));
const PEM_BLOCK = /^(RSA )?PUBLIC KEY-----(.*?)-----END \1PUBLIC KEY-----/s;
const CURVES = ["prime256v1", "secp384r1", "secp521r1"];
const MIN_RSA_BITS = 2048;

/**
 * Reads the chart's `verify.publicKeys`. A bad key is no reason to throw: if this operator did not
 * start, the one that it is to replace would go on, and admit by the rules from before.
 */
export function readKeyring(json: string): Keyring {
  const keyring: Keyring = { keys: [], faults: [] };
  for (const [index, { name, key }] of entriesSchema.parse(JSON.parse(json)).entries()) {
    const blocks = key.split("-----BEGIN ").slice(1);
    const fault = (what: string) => keyring.faults.push(`verify.publicKeys[${index}] ${what}.`);
    if (blocks.length === 0) fault("is not in PEM");
    for (const publicKey of blocks.map(parseBlock)) {
      if (!publicKey) fault("is not a whole public key");
      else if (!isSupported(publicKey)) fault("is not ECDSA, Ed25519 or RSA of 2048 bits or more");
      else keyring.keys.push({ signer: signerOf(publicKey, name), publicKey });
    }
  }
  return keyring;
}

/** YAML folds or indents the lines of a pasted key, and `--set` leaves a typed `\n` as it is. */
function parseBlock(block: string): KeyObject | undefined {
  const [, isPkcs1, body = ""] = PEM_BLOCK.exec(block) ?? [];
  const der = Buffer.from(body.replace(/\\[nr]|\s/g, ""), "base64");
  try {
    return createPublicKey({ key: der, format: "der", type: isPkcs1 ? "pkcs1" : "spki" });
  } catch {
    return undefined;
  }
}

function isSupported({ asymmetricKeyType: type, asymmetricKeyDetails: details }: KeyObject) {
  if (type === "ec") return CURVES.includes(details?.namedCurve ?? "");
  if (type === "rsa") return (details?.modulusLength ?? 0) >= MIN_RSA_BITS;
  return type === "ed25519";
}

function signerOf(publicKey: KeyObject, name: string | undefined): Signer {
  const key = digestOf(publicKey.export({ format: "der", type: "spki" }));
  return name === undefined ? { key } : { key, name };
}
