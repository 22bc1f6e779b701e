import { expect, test } from "vitest";
import { useHarness } from "../support/harness.ts";
import { laptop, skill } from "../support/laptop.ts";
import {
  dockerConfigFor,
  LOGIN,
  type Registry,
  runTool,
  startRegistry,
} from "../support/registry.ts";
import { output } from "../support/run.ts";

let registry: Registry;
let second: Registry;

const ns = useHarness("registry", async (address) => {
  [registry, second] = await Promise.all([
    startRegistry({ address, password: true }),
    startRegistry({ address }),
  ]);
  await setPullSecret(LOGIN);
  const hosts = [registry.host, second.host];
  const allowedRegistries = hosts.map((host) => `${host}/team`);
  return {
    sandbox: { replicas: 1 },
    oci: { allowedRegistries, insecureRegistries: hosts, pullSecrets: ["pull"] },
  };
});

function setPullSecret(login: typeof LOGIN) {
  return ns.apply({
    apiVersion: "v1",
    kind: "Secret",
    type: "kubernetes.io/dockerconfigjson",
    metadata: { name: "pull" },
    stringData: { ".dockerconfigjson": dockerConfigFor([registry.host], login) },
  });
}

const edition = (name: string) => ({
  ".claude/skills/say/SKILL.md": skill("Says", `edition-${name}`),
});
const toRegistry = (path: string) => ["--oci", `${registry.host}/${path}`, "--plain-http"];

async function applyManifest(project: ReturnType<typeof laptop>, ...args: string[]) {
  const { stdout: input } = await project.promote("manifest", ...args);
  await output("kubectl", ["-n", ns.name, "apply", "--server-side", "-f", "-"], { input });
}

/** Runs a leaf from a machine that has never held the bundle, and gives what the model was told. */
async function editionOf(bundle: string) {
  ns.model.script = (request) => /edition-(\w+)/.exec(JSON.stringify(request))?.[1] ?? "none";
  return (await ns.laptop().json("run", "say", "--bundle", bundle)).text;
}

test("with Redis wiped and every pod replaced, the current revision and a rollback run again", async () => {
  const user = ns.laptop({ ...edition("one"), "memory/MEMORY.md": "Mine." }, registry.env);
  await user.json("push", ...toRegistry("team/billing"), "--yes");
  user.write(edition("two"));
  await user.json("push", "--plain-http");

  const { items: before } = await ns.api.request(ns.api.path("v1", "pods"));
  // This release's Redis has no volume.
  await ns.kubectl("delete", "pods", "--all", "--grace-period=1");
  const replaced = async () => {
    const { items } = await ns.api.request(ns.api.path("v1", "pods"));
    return items.filter(
      ({ metadata, status }) =>
        before.every((old) => old.metadata.uid !== metadata.uid) &&
        status.conditions?.some(({ type, status }) => type === "Ready" && status === "True"),
    ).length;
  };
  await expect.poll(replaced, { timeout: 120_000 }).toBe(before.length);
  const { redis, prefix } = await ns.store();
  await expect.poll(() => redis.keys(`${prefix}:bundle:v1:index:*`)).toHaveLength(2);
  await expect.poll(() => ns.state("billing")).toMatchObject({ ready: true, warm: "1/1" });
  expect(await editionOf("billing")).toBe("two");

  await ns.laptop().json("rollback", "billing");
  expect(await editionOf("billing")).toBe("one");
  expect((await ns.bundle("billing")).spec.source.oci.repository).toContain("/team/billing");
});

test("CI pushes with no kubeconfig, and a crane copy is admitted from a second registry", async () => {
  const ci = laptop(edition("copied"), registry.env);
  const { digest, oci } = await ci.json(
    "push",
    "--no-apply",
    "--name",
    "copied",
    ...toRegistry("ci"),
  );
  const repository = `${second.host}/team/copied`;
  const copy = oci.reference.replace(`${registry.host}/ci`, repository);
  const crane = await runTool("crane", ["copy", "--insecure", oci.reference, copy], registry.env);
  expect(crane.code, crane.stderr).toBe(0);

  await applyManifest(ci);
  await expect.poll(() => ns.state("copied")).toMatchObject({ reason: "RegistryNotAllowed" });
  await applyManifest(ci, "--oci", repository);
  await expect.poll(() => ns.state("copied")).toMatchObject({ ready: true, digest });
  expect(await editionOf("copied")).toBe("copied");

  const { stdout } = await ns.laptop().promote("revoke", digest, "--purge");
  expect(stdout).toContain(`Delete ${copy}`);
});

test("a push fails unless the operator could fetch its revision again", async () => {
  const user = ns.laptop(edition("guarded"), registry.env);
  const failureOf = async (...args: string[]) => {
    const { stdout } = await user.promote("push", "--name", "guarded", "--json", ...args);
    return JSON.parse(stdout).error?.code;
  };
  expect(await failureOf(...toRegistry("elsewhere"))).toBe("RegistryNotAllowed");
  await setPullSecret({ ...LOGIN, password: "old" });
  expect(await failureOf(...toRegistry("team/guarded"))).toBe("RegistryDenied");
  await setPullSecret(LOGIN);
  expect(await failureOf("--plain-http")).toBeUndefined();

  await user.json("build", "--forget", "oci");
  expect(await failureOf()).toBe("registry_not_named");
  expect(await failureOf("--forget", "oci")).toBeUndefined();
  expect((await ns.bundle("guarded")).spec.source).toBeUndefined();
});
