import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { digestOf } from "../../../core/digest.ts";
import { findArtifact, pushArtifact, readArtifact, tagOf } from "../../../core/oci/artifact.ts";
import { fetchLockfile, pushLockfile } from "../../../core/oci/lockfile-artifact.ts";
import { describeBlob, encodeManifest, IMAGE_MANIFEST } from "../../../core/oci/manifest.ts";
import { bundleOf, lockfileOf, rawOf } from "../../support/bundles.ts";
import { tempDir } from "../../support/files.ts";
import { dockerEnv, type Registry, runTool, startRegistry } from "../../support/registry.ts";
import { output } from "../../support/run.ts";

let registry: Registry;
let second: Registry;
beforeAll(async () => {
  [registry, second] = await Promise.all([startRegistry({ password: true }), startRegistry()]);
});

const FILES = { "skills/review/SKILL.md": "Review.", "skills/triage/SKILL.md": "Triage." };
const unique = () => bundleOf({ "skills/a/SKILL.md": randomBytes(16).toString("hex") });
const tagged = (bundle) => tagOf(bundle.digest);

test("a bundle comes back whole, and a later push sends only the parts that changed", async () => {
  const repository = registry.open("team/billing");
  const bundle = bundleOf({ ...FILES, "skills/triage/data.bin": randomBytes(300_000) });
  const first = await pushArtifact(repository, bundle);
  expect(first.parts).toEqual(["manifest.json", "skills/review", "skills/triage"]);
  const read = await readArtifact(repository, bundle.digest);
  expect(read.parts.map((part) => digestOf(rawOf(part)))).toEqual(
    bundle.parts.map(({ hash }) => hash),
  );

  expect(await pushArtifact(repository, bundle)).toEqual({ ...first, parts: [], bytes: 0 });
  const edited = await pushArtifact(repository, bundleOf(FILES));
  expect(edited.parts).toEqual(["manifest.json", "skills/triage"]);
});

test("the OCI digest follows from the content alone, in every release", async () => {
  const pushed = await Promise.all([
    pushArtifact(registry.open("one"), bundleOf(FILES)),
    pushArtifact(second.open("another/name"), bundleOf(FILES)),
  ]);
  expect(pushed[0].digest).toBe(pushed[1].digest);
  expect(pushed[0].digest).toMatchInlineSnapshot(
    `"sha256:118db6d26af5f901da5d941b1f5f0a95bc0c8362ce0ea2444b9cf3a72f6cb62b"`,
  );
});

test("oras and crane read it, and crane copies it to another registry", async () => {
  const bundle = bundleOf(FILES);
  const { reference, digest } = await pushArtifact(registry.open("tools"), bundle);
  const env = dockerEnv([registry.host]);
  const folder = tempDir();
  const pulled = await runTool("oras", ["pull", "--plain-http", reference, "-o", folder], env);
  expect(pulled.code, pulled.stderr).toBe(0);
  const part = join(folder, "skills/review.tar");
  expect(await output("tar", ["-xOf", part, "skills/review/SKILL.md"])).toBe("Review.");
  expect((await runTool("crane", ["digest", "--insecure", reference], env)).stdout).toContain(
    digest,
  );

  const copy = `${second.host}/copied:${tagged(bundle)}`;
  expect((await runTool("crane", ["copy", "--insecure", reference, copy], env)).code).toBe(0);
  const target = second.open("copied");
  expect((await findArtifact(target, bundle.digest)).oci.digest).toBe(digest);
  expect((await readArtifact(target, bundle.digest)).digest).toBe(bundle.digest);
  expect(await fetchLockfile(target, bundle.digest)).toBeUndefined();
});

test("the lockfile travels beside the bundle, and the last one pushed is read", async () => {
  const repository = registry.open("locked");
  const bundle = unique();
  await pushLockfile(repository, lockfileOf(bundle, "staging"));
  await pushLockfile(repository, lockfileOf(bundle, "billing"));
  expect(await fetchLockfile(repository, bundle.digest)).toEqual(lockfileOf(bundle, "billing"));
});

test("a manifest with a subject is found among its referrers, also by oras", async () => {
  const repository = second.open("referred");
  const bundle = unique();
  const { reference, digest } = await pushArtifact(repository, bundle);
  expect(await repository.referrers(digest)).toEqual([]);
  const { oci } = await findArtifact(repository, bundle.digest);
  const config = describeBlob("application/vnd.oci.empty.v1+json", Buffer.from("{}"));
  await repository.putBlob(config.digest, Buffer.from("{}"));
  const notes = ["text/one", "text/two"].map((artifactType) =>
    encodeManifest({
      mediaType: IMAGE_MANIFEST,
      artifactType,
      config,
      layers: [config],
      subject: describeBlob(IMAGE_MANIFEST, oci.bytes),
    }),
  );
  for (const note of [...notes, ...notes]) await repository.putManifest(note);
  const listed = await repository.referrers(digest);
  expect(listed.map((entry) => entry.digest)).toEqual(notes.map((note) => note.digest));
  const { stdout } = await runTool("oras", ["discover", "--plain-http", reference]);
  expect(stdout).toContain(notes[1].digest);
});

test.each([
  ["ArtifactCorrupt", (data: Buffer) => Buffer.from(data).fill(1, 600, 601)],
  ["ArtifactCorrupt", (data: Buffer) => data.subarray(0, 512)],
  ["ArtifactTooLarge", (data: Buffer) => Buffer.concat([data, Buffer.alloc(1 << 20)])],
])("a spoiled blob is refused as %s", async (code, spoil) => {
  const repository = second.open("spoiled");
  const bundle = unique();
  await pushArtifact(repository, bundle);
  const file = second.blobFile(bundle.parts[1].hash);
  writeFileSync(file, spoil(readFileSync(file)));
  await expect(readArtifact(repository, bundle.digest)).rejects.toMatchObject({ code });
});

test("a tag that is absent, or names something else, is refused, and a push mends it", async () => {
  const repository = second.open("moved");
  const [wanted, other] = [unique(), unique()];
  const read = () => readArtifact(repository, wanted.digest);
  await expect(read()).rejects.toMatchObject({ code: "ArtifactMissing" });

  await pushArtifact(repository, other);
  await repository.putManifest((await findArtifact(repository, other.digest)).oci, tagged(wanted));
  await expect(read()).rejects.toMatchObject({ code: "ArtifactInvalid" });
  // Another bundle's parts, under a config that claims the wanted digest.
  await pushArtifact(repository, { ...other, digest: wanted.digest });
  await expect(read()).rejects.toMatchObject({ code: "ArtifactInvalid" });

  await pushArtifact(repository, wanted);
  expect((await read()).digest).toBe(wanted.digest);
});
