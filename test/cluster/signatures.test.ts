import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { html } from "../../cli/ui/html.ts";
import { bundlePage } from "../../cli/ui/pages/bundle.ts";
import { shortDigest } from "../../core/digest.ts";
import { loadKubeConfig } from "../../core/kube/config.ts";
import { tagOf } from "../../core/oci/artifact.ts";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import { CHART, useNamespace, valuesArgs } from "../support/cluster.ts";
import { tempDir } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";
import { type Registry, runTool, startRegistry } from "../support/registry.ts";
import { run } from "../support/run.ts";

/** With these, cosign asks no service but the registry. */
const OFFLINE = ["--use-signing-config=false", "--tlog-upload=false", "--allow-http-registry"];
const keys = tempDir();
let first: Registry;
let second: Registry;
let oci: object;

async function tool(name: "cosign" | "crane" | "oras", ...args: string[]) {
  const { code, stdout, stderr } = await runTool(name, args, { COSIGN_PASSWORD: "" }, keys);
  if (code !== 0) throw new Error(`${name} ${args.join(" ")} exited with ${code}:\n${stderr}`);
  return stdout.trim();
}

const sign = (artifact: string, key = "release", ...flags: string[]) =>
  tool("cosign", "sign", "--yes", "--key", `${key}.key`, ...OFFLINE, ...flags, artifact);

const production = useHarness("production", async () => {
  const address = hostForPods();
  [first, second] = await Promise.all([startRegistry({ address }), startRegistry({ address })]);
  oci = { allowedRegistries: [first.host, second.host] };
  oci = { ...oci, insecureRegistries: [first.host, second.host] };
  for (const name of ["release", "stranger"])
    await tool("cosign", "generate-key-pair", "--output-key-prefix", name);
  const key = readFileSync(join(keys, "release.pub"), "utf8");
  return { oci, verify: { publicKeys: [{ name: "release", key }] }, sandbox: { replicas: 1 } };
});
const staging = useNamespace("staging");

/** Has only the Role promote-pusher. */
let pusher: ReturnType<typeof production.laptop>;
let signed: { digest: string; artifact: string };

beforeAll(async () => {
  await staging.install({ oci, sandbox: { replicas: 1 } });
  await production.kubectl("create", "serviceaccount", "pusher");
  const subject = `--serviceaccount=${production.name}:pusher`;
  await production.kubectl("create", "rolebinding", "pusher", "--role=promote-pusher", subject);
  const token = await production.kubectl("create", "token", "pusher");
  const config = JSON.parse(loadKubeConfig().exportConfig());
  for (const entry of config.users) entry.user = { token };
  for (const entry of config.contexts) entry.context.namespace = production.name;
  pusher = production.laptop({ "~/.kube/config": JSON.stringify(config) });
});

const stateOf = (name: string) => expect.poll(() => production.state(name));
const digestIn = (laptop: typeof pusher) => JSON.parse(laptop.lockfileText()).digest;
const artifactIn = (stderr: string) => /cosign sign --key KEY (\S+)\n/.exec(stderr)?.[1];

/** Gives the artifact that the push says to sign. */
async function pushUnsigned(text: string) {
  pusher.write({ ".claude/skills/greet/SKILL.md": skill(text) });
  const repository = `${first.host}/billing`;
  const { code, stderr } = await pusher.promote("push", "--oci", repository, "--plain-http");
  expect([code, stderr]).toEqual([1, expect.stringContaining("[Unsigned]")]);
  return { digest: digestIn(pusher), artifact: artifactIn(stderr) };
}

test("a push says what to sign, and is admitted once a trusted key has", async () => {
  signed = await pushUnsigned("Greets");
  await sign(signed.artifact, "stranger");
  await stateOf("billing").toMatchObject({ ready: false, reason: "SignerUntrusted" });
  await sign(signed.artifact);
  await stateOf("billing").toMatchObject({ ready: true, digest: signed.digest });

  const offline = ["--insecure-ignore-tlog=true", "--allow-http-registry"];
  const tagged = `${first.host}/billing:${tagOf(signed.digest)}`;
  const verified = await tool("cosign", "verify", "--key", "release.pub", ...offline, tagged);
  expect(verified).toContain(signed.artifact.split("@")[1]);
  expect((await pusher.promote("status", "billing")).stdout).toMatch(/signed by +release \(key /);
  expect((await pusher.promote("history")).stdout).toMatch(/SIGNED BY\n1 .* release \(key /);
  const { content } = await bundlePage(production, "billing");
  expect(html`${content}`.markup).toMatch(/Signed by.*release \(key /s);
  expect(await pusher.json("run", "greet")).toMatchObject({ text: "Done." });
});

test("a push straight into Redis is not admitted, and the revision before goes on serving", async () => {
  pusher.write({ ".claude/skills/greet/SKILL.md": skill("Is not signed") });
  for (const flag of ["--skip-checks", "--candidate"]) {
    const { code, stderr } = await pusher.promote("push", "--forget", "oci", flag);
    expect(code).toBe(1);
    expect(stderr).toContain(`billing still serves ${shortDigest(signed.digest)}. [NoSource]`);
  }
  const configRef = digestIn(pusher);
  for (const leaf of [{ prompt: "Hi." }, { startCheck: true }]) {
    const refusal = { code: "config_not_ready" };
    await expect(production.leaf({ configRef, ...leaf })).rejects.toMatchObject(refusal);
  }
  const [pod] = await production.pods();
  const cached = await production.sh(pod, "ls /workspace/.sh-config", "cache");
  expect(cached).toBe(signed.digest.replace(":", "-"));
  expect(await pusher.json("run", "--bundle", "billing", "greet")).toMatchObject({
    configRef: signed.digest,
    text: "Done.",
  });
});

test("a pusher cannot write where a signer is recorded", async () => {
  const places = [["controllerrevisions.apps"], ["promotedbundles", "--subresource=status"]];
  const may = async (verb: string, place: string[]) =>
    (await run("kubectl", ["auth", "can-i", verb, ...place], { env: pusher.env })).stdout.trim();
  const asked = ["create", "update", "patch"].flatMap((verb) => places.map((at) => may(verb, at)));
  expect(new Set(await Promise.all(asked))).toEqual(new Set(["no"]));
  expect(await may("patch", ["promotedbundles"])).toBe("yes");
});

test("a crane copy is admitted from a second registry once its signature is copied too", async () => {
  const { digest, artifact } = await pushUnsigned("Is mirrored");
  await sign(artifact);
  const [from, to] = [`${first.host}/billing`, `${second.host}/mirror`];
  const copy = (tag: string) =>
    tool("crane", "copy", "--insecure", `${from}:${tag}`, `${to}:${tag}`);
  await copy(tagOf(digest));
  const resource = await pusher.json("manifest", "--oci", to);
  await production.apply({ ...resource, metadata: { name: "mirrored" } });
  await stateOf("mirrored").toMatchObject({ ready: false, reason: "Unsigned" });
  await copy(artifact.split("@")[1].replace(":", "-"));
  await stateOf("mirrored").toMatchObject({ ready: true, digest });
});

test("a bundle goes from staging to production with its digest, and its signature", async () => {
  const author = staging.laptop({ ".claude/skills/refund/SKILL.md": skill("Refunds") });
  const tested = `${first.host}/staging/refunds`;
  await author.json("push", "--name", "refunds", "--oci", tested, "--plain-http");
  const digest = digestIn(author);
  const target = ["--to-namespace", production.name, "--to-oci", `${second.host}/refunds`];
  const copy = () => author.promote("copy", "refunds", ...target, "--plain-http");
  expect(await copy()).toMatchObject({ code: 1, stderr: expect.stringContaining("[Unsigned]") });

  await sign(`${tested}:${tagOf(digest)}`, "release", "--new-bundle-format=false");
  expect(await copy()).toMatchObject({ code: 0 });
  expect(await staging.state("refunds")).toMatchObject({ ready: true, digest });
  const status = await pusher.json("status", "refunds");
  expect(status).toMatchObject({ ready: true, digest, signer: { name: "release" } });
  expect(await pusher.json("run", "--bundle", "refunds", "refund")).toMatchObject({
    configRef: digest,
    text: "Done.",
  });
});

test("an upgrade that forgets the keys is refused", async () => {
  const upgrade = (values: object) => {
    const release = ["promote", CHART, "-n", production.name, "--dry-run=server"];
    return run("helm", ["upgrade", ...release, ...valuesArgs(values)]);
  };
  expect((await upgrade({})).stderr).toContain("This release demands signatures");
  expect(await upgrade({ verify: { allowUnsigned: true } })).toMatchObject({ code: 0 });
});

test("a new operator rolls back while the registries are down", async () => {
  await stateOf("billing").toMatchObject({ ready: true });
  await Promise.all([first.stop(), second.stop()]);
  await production.kubectl("delete", "pod", "-l", "app.kubernetes.io/component=operator");
  await production.kubectl("rollout", "status", "deployment/promote-operator");
  expect(await pusher.json("rollback")).toMatchObject({ digest: signed.digest });
  expect(await pusher.json("run", "--bundle", "billing", "greet")).toMatchObject({ text: "Done." });
});
