import type { ReasonTable } from "./define.ts";

/** They appear in conditions, and only where the chart has `verify.publicKeys`. */
export const signatureReasons = {
  CheckingSignature: {
    kind: "fetching",
    meaning: "The operator is reading the revision's signatures from its registry.",
    remedy: "Wait.",
  },
  NoSource: {
    kind: "stalled",
    meaning: "The revision went to Redis alone, and a signature is kept in a registry.",
    remedy: "Run `promote push --oci REPOSITORY`, and then sign it as that says.",
  },
  Unsigned: {
    kind: "stalled",
    meaning: "The bundle's artifact has no signature. An attestation is not one.",
    remedy: "Sign it, or copy its signature along. The operator notices by itself.",
  },
  SignerUntrusted: {
    kind: "stalled",
    meaning: "No key in verify.publicKeys has made any of the artifact's signatures.",
    remedy: "Sign it with one of those keys, or have yours added to that chart value.",
  },
  SignatureMismatch: {
    kind: "stalled",
    meaning: "A signature is attached to the artifact, and was made for another.",
    remedy: "Find out who attached it. If the bundle is right, sign its own artifact.",
  },
  PublicKeyInvalid: {
    kind: "stalled",
    meaning: "No key in verify.publicKeys can be used, so no revision may run.",
    remedy: "Set the chart value again: `--set-file 'verify.publicKeys[0]=cosign.pub'`.",
  },
} satisfies ReasonTable;
