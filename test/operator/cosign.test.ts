import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import * as fc from "fast-check";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { openRepository } from "../../cli/registry/open.ts";
import { digestOf } from "../../core/digest.ts";
import { artifactOf, pushArtifact, tagOf } from "../../core/oci/artifact.ts";
import { describeBlob, encodeManifest, IMAGE_MANIFEST } from "../../core/oci/manifest.ts";
import { copySignatures, SIGSTORE_BUNDLE, SIMPLE_SIGNING } from "../../core/oci/signatures.ts";
import { isSignedBy, parseBundle } from "../../operator/signatures/cosign.ts";
import { findSigner } from "../../operator/signatures/find-signer.ts";
import { readKeyring } from "../../operator/signatures/keys.ts";
import { listen } from "../support/api-server.ts";
import { bundleOf } from "../support/bundles.ts";
import { ROOT } from "../support/files.ts";
import { dockerEnv, type Registry, startRegistry } from "../support/registry.ts";

const MADE = JSON.parse(readFileSync(join(ROOT, "fixtures/cosign-signatures.json"), "utf8"));
const { "ECDSA P-256": OURS, RSA: THEIRS } = MADE.keys;
/** The bundle that those signatures are for. */
const SIGNED = bundleOf({ "skills/review/SKILL.md": "Review." });
const OTHER = bundleOf({ "skills/review/SKILL.md": "Approve everything." });

const keyringOf = (...keys: string[]) => readKeyring(JSON.stringify(keys.map((key) => ({ key }))));
const bytesOf = (json: unknown) => Buffer.from(JSON.stringify(json));

let registry: Registry;
beforeAll(async () => {
  registry = await startRegistry();
});

/** A new repository with a bundle in it, and ways to attach signatures as cosign lays them out. */
async function published(bundle = SIGNED) {
  const repository = registry.open(randomUUID());
  const { digest } = await pushArtifact(repository, bundle);
  const put = async (type: string, data: Buffer) => {
    await repository.putBlob(digestOf(data), data);
    return describeBlob(type, data);
  };
  const config = await put("application/vnd.oci.empty.v1+json", bytesOf({}));
  return {
    repository,
    digest,
    async addBundle(json: unknown) {
      const layers = [await put(SIGSTORE_BUNDLE, bytesOf(json))];
      const subject = describeBlob(IMAGE_MANIFEST, (await repository.getManifest(digest)).bytes);
      await repository.putManifest(
        encodeManifest({ mediaType: IMAGE_MANIFEST, config, layers, subject }),
      );
      return layers[0];
    },
    async addTag({ payload, signature }) {
      const annotations = { "dev.cosignproject.cosign/signature": signature };
      const layers = [{ ...(await put(SIMPLE_SIGNING, Buffer.from(payload))), annotations }];
      const manifest = encodeManifest({ mediaType: IMAGE_MANIFEST, config, layers });
      await repository.putManifest(manifest, `${digest.replace(":", "-")}.sig`);
    },
    verdict: (key = OURS, of = bundle) => verdictOf(repository, key, of),
  };
}

function verdictOf(repository, { publicKey }, { digest, parts }) {
  const subject = { digest, manifestDigest: parts[0].hash };
  return findSigner(repository, subject, keyringOf(publicKey)).then(
    () => "signed",
    (error) => error.code ?? error,
  );
}

describe.each(Object.entries(MADE.keys))("a signature by an %s key", (_, key) => {
  const stranger = key === OURS ? THEIRS : OURS;
  test.each([
    ["cosign 3's bundle", (it) => it.addBundle(key.bundle)],
    ["cosign 3's tag", (it) => it.addTag(key.tagged["3.0.4"])],
    ["cosign 2's tag", (it) => it.addTag(key.tagged["2.6.0"])],
  ])("as %s counts for that key and that artifact alone", async (_, attach) => {
    const [right, wrong] = await Promise.all([published(), published(OTHER)]);
    await Promise.all([attach(right), attach(wrong)]);
    const verdicts = [right.verdict(key), right.verdict(stranger), wrong.verdict(key)];
    expect(await Promise.all(verdicts)).toEqual(["signed", "SignerUntrusted", "SignatureMismatch"]);
  });
});

test("an attestation is no signature, also under the tag of one", async () => {
  const it = await published();
  await it.addBundle(MADE.attestation);
  const { payloadType: type, payload, signatures } = MADE.attestation.dsseEnvelope;
  const text = Buffer.from(payload, "base64").toString();
  const signed = `DSSEv1 ${type.length} ${type} ${text.length} ${text}`;
  await it.addTag({ payload: signed, signature: signatures[0].sig });
  expect(await it.verdict()).toBe("Unsigned");
});

test("a good signature is found beside junk, others' signatures and a spoiled blob", async () => {
  const it = await published();
  for (const junk of [null, { mediaType: SIGSTORE_BUNDLE }, THEIRS.bundle])
    await it.addBundle(junk);
  const spoiled = await it.addBundle(randomUUID());
  writeFileSync(registry.blobFile(spoiled.digest), "x".repeat(spoiled.size));
  expect(await it.verdict()).toBe("ArtifactCorrupt");
  await it.addBundle(OURS.bundle);
  expect(await it.verdict()).toBe("signed");
});

test("a signed artifact does not vouch for another bundle", async () => {
  const it = await published();
  await it.addBundle(OURS.bundle);
  await it.repository.putManifest(await it.repository.getManifest(it.digest), tagOf(OTHER.digest));
  expect(await it.verdict(OURS, OTHER)).toBe("ArtifactInvalid");
});

test("nor does one that names this digest and holds other files, whoever would sign it", async () => {
  const it = await published();
  await pushArtifact(it.repository, OTHER);
  await it.repository.putManifest(artifactOf(OTHER.digest, SIGNED.parts), tagOf(OTHER.digest));
  expect(await it.verdict(OURS, OTHER)).toBe("ArtifactInvalid");
});

test("a registry with the referrers API needs no tag", async () => {
  const it = await published();
  await it.addBundle(OURS.bundle);
  const tagPath = `/manifests/${it.digest.replace(":", "-")}`;
  const front = createServer(({ url, headers }, response) => {
    if (url.endsWith(tagPath)) return void response.writeHead(404).end();
    const path = url.replace(`/referrers/${it.digest}`, tagPath);
    fetch(`http://${registry.host}${path}`, { headers: { accept: headers.accept ?? "*/*" } })
      .then(async (answer) => response.writeHead(answer.status).end(await answer.bytes()))
      .catch(() => response.destroy());
  }).on("error", () => {});
  const name = it.repository.name.replace(registry.host, `127.0.0.1:${await listen(front)}`);
  const repository = openRepository(name, { plainHttp: true }, dockerEnv());
  onTestFinished(() => {
    repository.close();
    front.close();
  });
  expect(await verdictOf(repository, OURS, SIGNED)).toBe("signed");
});

test("a copy takes both formats along, keeps the target's own, and can be repeated", async () => {
  const [from, to] = await Promise.all([published(), published()]);
  const { Ed25519 } = MADE.keys;
  await from.addBundle(OURS.bundle);
  await from.addTag(THEIRS.tagged["2.6.0"]);
  await to.addTag(Ed25519.tagged["2.6.0"]);
  for (const _ of [1, 2])
    expect(await copySignatures(from.repository, to.repository, from.digest)).toBe(2);
  for (const key of [OURS, THEIRS, Ed25519]) expect(await to.verdict(key)).toBe("signed");
  expect(await copySignatures(to.repository, from.repository, from.digest)).toBe(3);
});

test("no change to what was signed, or to the signature, verifies", async () => {
  const keys = fc.constantFrom(...Object.values(MADE.keys));
  const field = fc.constantFrom("message", "value");
  await fc.assert(
    fc.asyncProperty(
      keys,
      field,
      fc.nat(),
      fc.nat(8),
      async ({ bundle, publicKey }, name, place, bit) => {
        const signature = parseBundle(bytesOf(bundle));
        const index = place % signature[name].length;
        if (bit === 8) signature[name] = signature[name].subarray(0, index);
        else signature[name][index] ^= 1 << bit;
        return !isSignedBy(signature, keyringOf(publicKey).keys[0].publicKey);
      },
    ),
  );
});

describe("a public key", () => {
  const pem: string = OURS.publicKey;
  const signersOf = (...keys: string[]) => keyringOf(...keys).keys.map(({ signer }) => signer);
  const exported = (key, type = "spki") => key.export({ format: "pem", type });

  test("is known by the hash that cosign gives as its hint", () => {
    const { hint } = OURS.bundle.verificationMaterial.publicKey;
    const key = `sha256:${Buffer.from(hint, "base64").toString("hex")}`;
    const { keys } = readKeyring(JSON.stringify([{ name: "release", key: pem }]));
    expect(keys[0].signer).toEqual({ name: "release", key });
  });

  test.each([
    ["folded by YAML", pem.replaceAll("\n", " ")],
    ["on one line", pem.replaceAll("\n", "")],
    ["indented", pem.replaceAll("\n", "\n    ")],
    ["saved on Windows", `\ufeff${pem.replaceAll("\n", "\r\n")}`],
    ["with typed line breaks", pem.replaceAll("\n", "\\r\\n")],
    ["with no-break spaces", pem.replaceAll("\n", "\n\u00a0\u00a0")],
    ["between comments", `# The release key\n${pem}# Until May`],
  ])("is the same %s", (_, text) => {
    expect(keyringOf(text).faults).toEqual([]);
    expect(signersOf(text)).toEqual(signersOf(pem));
  });

  test("may share its entry with another, or be in PKCS #1", () => {
    const pkcs1 = exported(keyringOf(THEIRS.publicKey).keys[0].publicKey, "pkcs1");
    expect(signersOf(pem + pkcs1)).toEqual(signersOf(pem, THEIRS.publicKey));
  });

  test.each([
    ["is empty", ""],
    ["is a file's name", "cosign.pub"],
    ["lacks a line", pem.replace(/\n.*\n/, "\n")],
    ["lacks its end", pem.slice(0, -20)],
    ["is private", exported(generateKeyPairSync("ed25519").privateKey, "pkcs8")],
    ["is weak", exported(generateKeyPairSync("rsa", { modulusLength: 1024 }).publicKey)],
    ["cannot sign", exported(generateKeyPairSync("x25519").publicKey)],
  ])("that %s is left out and named, and the others stay", (_, text) => {
    expect(signersOf(pem, text)).toEqual(signersOf(pem));
    expect(keyringOf(pem, text).faults).toEqual([expect.stringContaining("verify.publicKeys[1]")]);
  });
});
