import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { targetCluster } from "../../cli/copy/options.ts";
import { pushArtifact, readArtifact } from "../../core/oci/artifact.ts";
import { fetchLockfile, pushLockfile } from "../../core/oci/lockfile-artifact.ts";
import { untidyLaptop } from "../support/build.ts";
import { tempDir } from "../support/files.ts";
import { laptop, skill } from "../support/laptop.ts";
import { type Registry, runTool, startRegistry } from "../support/registry.ts";

let first: Registry;
let second: Registry;
beforeAll(async () => {
  [first, second] = await Promise.all([startRegistry(), startRegistry({ password: true })]);
});

const FILES = { ".claude/skills/a/SKILL.md": skill("A"), ".claude/skills/b/SKILL.md": skill("B") };

/** Puts a bundle into the first registry, and gives the command that copies it to the second. */
async function publish(path: string, files: object, { withLockfile = true } = {}) {
  const { bundle, lockfile } = untidyLaptop(files).build();
  const artifact = await pushArtifact(first.open(path), bundle);
  if (withLockfile) await pushLockfile(first.open(path), lockfile);
  const places = ["--from-oci", `${first.host}/${path}`, "--to-oci", `${second.host}/${path}`];
  const args = ["copy", bundle.digest, ...places, "--plain-http"];
  return { artifact, lockfile, args, user: laptop({}, second.env) };
}

test("a copy between registries has the same digests, the lockfile and the signature, and sends only what is missing", async () => {
  const { artifact, lockfile, args, user } = await publish("signed", FILES);
  const keys = tempDir();
  const cosign = (...words) =>
    runTool("cosign", words, { ...second.env, COSIGN_PASSWORD: "" }, keys);
  await cosign("generate-key-pair");
  const offline = ["--use-signing-config=false", "--tlog-upload=false"];
  const signed = await cosign(
    "sign",
    "-y",
    "--key",
    "cosign.key",
    ...offline,
    `${first.host}/signed@${artifact.digest}`,
  );
  expect(signed.code, signed.stderr).toBe(0);

  expect((await user.json(...args)).oci).toMatchObject({ digest: artifact.digest, signatures: 1 });
  const copied = second.open("signed");
  expect((await readArtifact(copied, lockfile.digest)).digest).toBe(lockfile.digest);
  expect(await fetchLockfile(copied, lockfile.digest)).toEqual({
    ...lockfile,
    options: { ...lockfile.options, oci: copied.name },
  });
  const verified = await cosign(
    "verify",
    "--key",
    "cosign.pub",
    "--insecure-ignore-tlog=true",
    `${copied.name}@${artifact.digest}`,
  );
  expect(verified.code, verified.stderr).toBe(0);

  const next = await publish("signed", { ...FILES, ".claude/skills/b/SKILL.md": skill("Edited") });
  expect((await user.json(...next.args)).oci).toMatchObject({
    parts: ["manifest.json", "skills/b"],
    signatures: 0,
  });
});

test("personal files go on only with consent, also when the registry has no lockfile that counts them", async () => {
  const files = {
    ...FILES,
    "memory/MEMORY.md": "Mine",
    ".claude/settings.json": { env: { STAGE: "test" } },
  };
  const { lockfile, args, user } = await publish("bare", files, { withLockfile: false });
  expect(await user.promote(...args)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--name"),
  });
  const refused = await user.promote(...args, "--name", "desk");
  expect(refused.code).toBe(1);
  expect(refused.stderr).toMatch(
    /may hold personal files.*MEMORY\.md.*Anyone who may pull.*--yes/s,
  );
  await expect(readArtifact(second.open("bare"), lockfile.digest)).rejects.toThrow("does not hold");

  await user.json(...args, "--name", "desk", "--yes", "--out", "copied.json");
  const { skills, memory, parts, env } = lockfile;
  expect(JSON.parse(readFileSync(user.path("copied.json"), "utf8"))).toMatchObject({
    skills,
    memory,
    parts,
    env,
    options: { name: "desk" },
  });
});

test("without a lockfile, a personal file of a kind that does not show needs consent too", async () => {
  const files = { ...FILES, "~/.claude/settings.json": { env: { DESK: "mine" } } };
  const { lockfile, args, user } = await publish("unseen", files, { withLockfile: false });
  expect(lockfile.personalFiles).toBe(1);
  const { code, stderr } = await user.promote(...args, "--name", "desk");
  expect([code, stderr]).toEqual([1, expect.stringContaining("[personal_files_declined]")]);
});

test.each([
  [[], "no target"],
  [["--to-namespace", ""], "--to-namespace is empty"],
  [["--to-oci", "localhost/a", "--candidate"], "--candidate is about a cluster"],
  [["--from-oci", "localhost/a", "--to-namespace", "b"], "whole digest"],
])("copy billing %j is a usage error", async (args, message) => {
  const { code, stderr } = await laptop().promote("copy", "billing", ...args);
  expect([code, stderr]).toEqual([2, expect.stringContaining(message)]);
});

test("the target is the source, but for what a --to option changes", () => {
  const source = { kubeconfig: "k", context: "c", namespace: "n" };
  expect(targetCluster({ ...source, toContext: "d" })).toEqual({ ...source, context: "d" });
  expect(targetCluster({ ...source, toKubeconfig: "l" })).toEqual({
    kubeconfig: "l",
    namespace: "n",
  });
});
