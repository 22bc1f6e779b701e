import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, test } from "vitest";
import inventory from "../../images/sandbox.inventory.json" with { type: "json" };
import { useRelease } from "../support/cluster.ts";
import { ROOT, readTree } from "../support/files.ts";
import { skill } from "../support/laptop.ts";

const ns = useRelease("preflight", { sandbox: { replicas: 1 } });
const exists = async (name: string) =>
  (await ns.kubectl("get", "pb", name, "--ignore-not-found")) !== "";

test("the checked-in inventory is the image's, and the image has all of it", async () => {
  const [pod] = await ns.pods();
  expect((await ns.sh(pod, "cat /etc/promote/inventory")).split("\n")).toEqual(inventory.binaries);
  const probe =
    'while read -r name; do command -v "$name" >/dev/null || echo "$name"; done </etc/promote/inventory';
  expect(await ns.sh(pod, probe)).toBe("");
});

test("--verify takes a live pod's word for its programs", async () => {
  // The image has ptx, and does not declare it.
  const user = ns.laptop({
    ".claude/commands/go.md": "```sh\nptx; git status; terraform plan\n```",
  });
  const missing = ({ warnings }) => warnings.map(({ subject }) => subject);
  expect(missing(await user.json("build", "--name", "verify"))).toEqual(["ptx", "terraform"]);
  expect((await user.promote("push", "--verify", "--strict")).code).toBe(2);
  expect(await exists("verify")).toBe(false);
  expect(missing(await user.json("push", "--verify"))).toEqual(["terraform"]);
});

test("diff names what differs from the cluster, and pull gives back what is there", async () => {
  const files = { "skills/a/SKILL.md": skill("A"), "skills/a/old.md": "Old" };
  const user = ns.laptop(
    Object.fromEntries(Object.entries(files).map(([path, data]) => [`.claude/${path}`, data])),
  );
  const { digest } = await user.json("push", "--name", "compare");
  expect(await user.json("push", "--locked")).toMatchObject({ digest, ready: true });
  expect((await user.json("diff", "--cluster")).same).toBe(true);
  user.write({ ".claude/skills/a/old.md": "Edited", "CLAUDE.md": "New" });
  expect((await user.json("diff", "--cluster")).changes).toEqual([
    { change: "changed", kind: "skill", name: "a" },
    { change: "added", kind: "file", name: "context/project/CLAUDE.md" },
    { change: "changed", kind: "file", name: "skills/a/old.md" },
  ]);
  for (const [reference, folder] of [
    ["compare", "by-name"],
    [digest, "by-digest"],
  ]) {
    await user.json("pull", reference, folder);
    expect(readTree(user.path(folder))).toEqual({ ...files, "manifest.json": expect.any(String) });
  }
  expect((await user.promote("pull", "compare", "by-name")).stderr).toContain("destination_exists");
});

test("personal files are announced once, and another user's are not replaced unasked", async () => {
  const [ada, bob] = ["Ada", "Bob"].map((name) =>
    ns.laptop({ "memory/MEMORY.md": name, "CLAUDE.local.md": name }),
  );
  const push = (user, ...args) => user.promote("push", "--name", "shared", "--no-wait", ...args);
  expect((await push(ada)).stderr).toMatch(
    /2 personal files:\n.*MEMORY.md\n.*CLAUDE.local.md\nAnyone who may push/,
  );
  ada.write({ "memory/MEMORY.md": "Edited" });
  expect(await push(ada)).toMatchObject({
    code: 0,
    stderr: expect.not.stringContaining("personal"),
  });
  expect(await push(bob)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("personal_files_of_another"),
  });
  expect(await push(bob, "--take-over")).toMatchObject({
    code: 0,
    stderr: expect.stringContaining("2 personal files"),
  });
});

test.each([
  ["n", false],
  ["y", true],
])("on a terminal, the answer %s decides the first push", async (answer, sent) => {
  const user = ns.laptop({ "memory/MEMORY.md": answer });
  const env = { ...user.env, NODE: process.execPath, CLI: `${ROOT}/bin/promote.js` };
  const command = `"$NODE" "$CLI" push --no-wait --name asked-${answer}`;
  const child = spawn("script", ["-qec", command, "/dev/null"], { cwd: user.project, env });
  const closed = once(child, "close");
  let screen = "";
  child.stdout.on("data", (chunk) => (screen += chunk));
  await expect.poll(() => screen).toContain("Send them?");
  child.stdin.write(`${answer}\n`);
  expect([(await closed)[0], await exists(`asked-${answer}`)]).toEqual([sent ? 0 : 1, sent]);
});

test("an unknown pool, an unsupported format and an unmet requirement are refused before anything is applied", async () => {
  const user = ns.laptop({ "CLAUDE.md": "Text" });
  expect(await user.promote("push", "--name", "refused", "--pool", "defualt")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("It has: default."),
  });
  const { data } = JSON.parse(await ns.kubectl("get", "configmap", "promote", "-o", "json"));
  const pretend = (fields) => {
    const json = JSON.stringify({ ...JSON.parse(data["installation.json"]), ...fields });
    const patch = JSON.stringify({ data: { "installation.json": json } });
    return ns.kubectl("patch", "configmap", "promote", "-p", patch);
  };
  await pretend({ formatVersions: [9] });
  expect((await user.promote("push", "--name", "refused")).stderr).toContain("FormatUnsupported");
  await pretend({ features: [] });
  user.write({ ".claude/commands/think.md": "---\neffort: max\n---\nThink." });
  expect((await user.promote("push", "--name", "refused")).stderr).toContain("effort (think)");
  await user.json("push", "--no-apply", "--deny", "think");
  expect(await exists("refused")).toBe(false);
});
