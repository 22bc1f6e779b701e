import { randomBytes } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { checkOut } from "../../harness-lib/workspace/checkout.ts";
import { Workspace } from "../../harness-lib/workspace/workspace.ts";
import { localSandboxes } from "../support/local-leaf.ts";
import { serveRepository, shellIn } from "../support/repository.ts";
import { SHELLS } from "../support/shell.ts";

const HISTORY_BYTES = 200_000;
const serve = () => serveRepository({ history: randomBytes(HISTORY_BYTES), a: "a\n" });

/** The checkouts of one pod. */
function startPod(limits?: { count: number; kib: number }, tools = process.env.PATH) {
  // BusyBox has no git.
  const sandboxes = localSandboxes({ PATH: `${tools}:${process.env.PATH}` });
  const { shell, dir } = sandboxes();
  const mirrors = join(dirname(dir), ".mirrors");
  return {
    mirrors,
    kept: () => readdirSync(mirrors).filter((name) => !name.endsWith(".seal")),
    verify: (key = "key") => shell.call(["mirrors_verify", mirrors, key]),
    async checkOut({ repoUrl }, ref?: string) {
      const workspace = new Workspace(sandboxes(), { stop: new AbortController() });
      await workspace.create([]);
      await checkOut(workspace, { repoUrl, ref, mirrorKey: "key" }, limits);
      return shellIn(workspace.cwd, "leaf");
    },
  };
}

test("a checkout from a mirror has the refs of a fresh clone, for one download", async () => {
  const [pod, remote] = [startPod(), await serve()];
  remote.sh("git tag moved; git tag deleted; git branch gone; git branch a; git branch forced");
  // What an ordinary leaf does must not cost the next one the mirror.
  (await pod.checkOut(remote))("touch a; git add -A; git commit --allow-empty -m x; git gc");
  remote.sh(`git branch -m main trunk; git commit --allow-empty -m next; git tag -fam v2 moved
    git tag -d deleted; git branch -D gone a; git branch a/b
    git branch -f forced $(git commit-tree -m rewritten HEAD^{tree})`);
  await pod.verify();

  const refs = "git for-each-ref --format='%(refname) %(objectname) %(symref)'; git rev-parse HEAD";
  const mirrored = await pod.checkOut(remote);
  const byTag = await pod.checkOut(remote, "moved");
  await expect(pod.checkOut(remote, "deleted")).rejects.toThrow("couldn't find remote ref deleted");
  expect(remote.seen.bytes).toBeLessThan(1.5 * HISTORY_BYTES);
  const fresh = remote.sh(`git clone -q . fresh; cd fresh; ${refs}`);
  expect(fresh).toContain("refs/remotes/origin/trunk\n");
  expect([mirrored(refs), byTag(refs)]).toEqual([fresh, fresh]);
  expect(mirrored(`rm -rf ${pod.mirrors}; git fsck --no-dangling`)).toBe("");
});

test.each([
  ["a force push", "git reset --hard HEAD^"],
  ["a deleted branch", "git checkout -b clean HEAD^; git branch -D main"],
])("what %s took off the remote leaves the checkout and the mirror", async (_, purge) => {
  const [pod, remote] = [startPod(), await serve()];
  const leak = remote.sh("echo token >leak; git add leak; git commit -qm x; git rev-parse :leak");
  await pod.checkOut(remote);
  remote.sh(purge);
  const objects = "git cat-file --batch-all-objects --batch-check='%(objectname)'";
  for (const _ of [1, 2]) expect((await pod.checkOut(remote))(objects)).not.toContain(leak);
  expect(shellIn(join(pod.mirrors, pod.kept()[0]))(objects)).not.toContain(leak);
  expect(remote.seen.bytes).toBeLessThan(1.5 * HISTORY_BYTES);
});

test("a large push is downloaded once too", async () => {
  const [pod, remote] = [startPod(), await serve()];
  await pod.checkOut(remote);
  remote.sh("head -c 2000000 /dev/urandom >more; git add more; git commit -m more");
  for (const _ of [1, 2]) await pod.checkOut(remote);
  expect(remote.seen.bytes).toBeLessThan(3_000_000);
});

test.each([
  ["a hook", "mkdir hooks; echo 'touch ran' >hooks/post-checkout"],
  ["a setting", "git config -f config core.hooksPath /tmp"],
  ["a ref", "cut -c-40 packed-refs | tail -1 >refs/tags/planted"],
  ["a file", "echo note >objects/info/note"],
  [
    "an object, and hides when",
    `p=$(echo objects/pack/*.pack); cp -p $p ../../was; chmod u+w $p
     printf x | dd of=$p bs=1 seek=9000 conv=notrunc; chmod u-w $p; touch -r ../../was $p`,
  ],
  [
    "a file, and seals it without the key",
    `echo note >objects/info/note; find $PWD -exec stat -c '%n %i %z' {} + | sha256sum >$PWD.seal`,
  ],
])("a mirror in which a leaf changes %s is not used, and does not stay", async (_, script) => {
  const [pod, remote] = [startPod(), await serve()];
  const change = () => shellIn(join(pod.mirrors, pod.kept()[0]))(script);
  await pod.checkOut(remote);
  change();
  const next = await pod.checkOut(remote);
  expect(remote.seen.bytes).toBeGreaterThan(2 * HISTORY_BYTES);
  expect(next("git fsck; git tag; git status --short; find .git -name note")).toBe("");
  change();
  await pod.verify();
  expect(readdirSync(pod.mirrors)).toEqual([]);
});

test.each(SHELLS)("with %s, only mirrors that are sealed and in bounds stay", async (_, tools) => {
  const pod = startPod({ count: 1, kib: 100_000 }, tools);
  const remote = await serve();
  for (const each of [await serve(), remote, remote]) await pod.checkOut(each);
  expect(remote.seen.bytes).toBeLessThan(1.5 * HISTORY_BYTES);
  await pod.verify();
  const before = readdirSync(pod.mirrors);
  expect(before).toHaveLength(2);
  shellIn(pod.mirrors)("touch x .x ..x x.seal; mkdir d; ln -s nowhere link");
  await pod.verify();
  expect(readdirSync(pod.mirrors)).toEqual(before);
  shellIn(dirname(pod.mirrors))("mv .mirrors real; ln -s real .mirrors");
  await pod.verify();
  expect(existsSync(pod.mirrors)).toBe(false);
});

test.each([
  ["number", { count: 2, kib: 100_000 }],
  ["size", { count: 9, kib: 560 }],
])("mirrors are bounded in %s, and the one that was used longest ago goes", async (_, limits) => {
  const pod = startPod(limits);
  const [a, b, c] = [await serve(), await serve(), await serve()];
  for (const remote of [a, b, a, c, a, c, b]) await pod.checkOut(remote);
  expect(pod.kept()).toHaveLength(2);
  expect([a, b, c].map(({ seen }) => Math.round(seen.bytes / HISTORY_BYTES))).toEqual([1, 2, 1]);
});

test("a history over the limit is checked out, and not kept", async () => {
  const pod = startPod({ count: 2, kib: 100 });
  expect((await pod.checkOut(await serve()))("cat a")).toBe("a\n");
  expect(pod.kept()).toEqual([]);
});
