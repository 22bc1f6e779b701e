import { expect, test } from "vitest";
import { useRelease } from "../support/cluster.ts";
import { skill } from "../support/laptop.ts";
import { output } from "../support/run.ts";

// One release stands for both sides: a copy under another name takes every step of one to another namespace.
const ns = useRelease("copy", { sandbox: { replicas: 1 } });

/** A project that pushes under `name`, and copies to `name-prod`. */
function project(name: string, files = {}) {
  const user = ns.laptop(files);
  const target = `${name}-prod`;
  const to = ["--to-namespace", ns.name, "--name", target];
  return {
    ...user,
    target,
    async push(text: string, ...args: string[]) {
      user.write({ ".claude/skills/a/SKILL.md": skill(`${name} ${text}`) });
      return (await user.json("push", "--name", name, ...args)).digest;
    },
    copy: (...args: string[]) => user.json("copy", ...args, ...to),
    async refusal(...args: string[]) {
      const { code, stdout } = await user.promote("copy", ...args, ...to, "--json");
      return { exit: code, ...JSON.parse(stdout).error };
    },
  };
}

test("a copy is of the revision that is asked for, and the target keeps its own pool and checks", async () => {
  const { push, copy, refusal, target, json } = project("desk");
  const first = await push("first");
  const second = await push("second", "--check-threshold", "0.5");
  expect(await copy("desk")).toMatchObject({ digest: second, ready: true, from: { revision: 2 } });
  expect((await ns.bundle(target)).spec.checks).toEqual({ threshold: 0.5 });

  await ns.addPods("own", { own: {} });
  const own = { pool: "own", checks: { threshold: 0.9 }, interval: "1h" };
  await ns.kubectl("patch", "pb", target, "--type=merge", "-p", JSON.stringify({ spec: own }));
  expect(await copy("desk", "--revision", "1")).toMatchObject({ digest: first, ready: true });
  expect((await ns.bundle(target)).spec).toMatchObject({ ...own, digest: first });

  const candidate = await push("third", "--candidate");
  expect(await copy("desk")).toMatchObject({
    digest: second,
    note: expect.stringContaining(candidate.slice(7, 19)),
  });
  expect(await copy(candidate.slice(7, 19), "--candidate")).toMatchObject({
    digest: candidate,
    candidate: true,
  });
  // The lockfile of both has the threshold 0.5.
  expect((await ns.bundle(target)).spec).toMatchObject(own);
  expect(await refusal("desk", "--revision", "9")).toMatchObject({
    exit: 2,
    code: "unknown_revision",
  });
  expect(await refusal("desk", "--pool", "typo")).toMatchObject({ exit: 2, code: "unknown_pool" });
  expect(await refusal(target)).toMatchObject({
    exit: 2,
    message: expect.stringContaining("both"),
  });
  await json("revoke", first);
  expect(await refusal("desk", "--revision", "1")).toMatchObject({ exit: 1, code: "Revoked" });
});

test("personal files need consent and keep their owner, and a spec that GitOps owns is left to it", async () => {
  const { push, copy, refusal, target, promote } = project("notes", { "memory/MEMORY.md": "Mine" });
  await push("first");
  expect(await refusal("notes")).toMatchObject({ exit: 1, code: "personal_files_declined" });
  await ns.laptop().json("copy", "notes", "--to-namespace", ns.name, "--name", target, "--yes");
  const ownerOf = async (name) =>
    (await ns.bundle(name)).metadata.annotations["promote.dev/personal-files-of"];
  expect(await ownerOf(target)).toBe(await ownerOf("notes"));

  await ns.kubectl("label", "pb", target, "kustomize.toolkit.fluxcd.io/name=apps");
  const digest = await push("second");
  expect(await refusal("notes", "--yes")).toMatchObject({ exit: 2, code: "managed_elsewhere" });
  expect(await copy("notes", "--yes", "--no-apply", "--out", "lock.json")).toMatchObject({
    ready: false,
  });
  const sync = [
    "apply",
    "--server-side",
    "--force-conflicts",
    "--field-manager=kustomize-controller",
  ];
  const input = (await promote("manifest", "lock.json")).stdout;
  await output("kubectl", [...sync, "-n", ns.name, "-f", "-"], { input });
  expect(await copy("notes")).toMatchObject({ digest, ready: true });
});
