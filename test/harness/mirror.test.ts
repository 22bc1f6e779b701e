import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { serveRepository, shellIn } from "../support/repository.ts";
import { SHELLS } from "../support/shell.ts";
import { stockedPod } from "../support/stocked-pod.ts";

const HISTORY_BYTES = 200_000;
const serve = () => serveRepository({ history: randomBytes(HISTORY_BYTES), a: "a\n" });

test("a checkout from a mirror has the refs of a fresh clone, for one download", async () => {
  const [pod, remote] = [stockedPod(), await serve()];
  remote.sh("git tag moved; git tag deleted; git branch gone; git branch a; git branch forced");
  // What an ordinary leaf does must not cost the next one the mirror.
  (await pod.checkOut(remote))("touch a; git add -A; git commit --allow-empty -m x; git gc");
  remote.sh(`git branch -m main trunk; git commit --allow-empty -m next; git tag -fam v2 moved
    git tag -d deleted; git branch -D gone a; git branch a/b
    git branch -f forced $(git commit-tree -m rewritten HEAD^{tree})`);
  await pod.buildSpare();

  const refs = "git for-each-ref --format='%(refname) %(objectname) %(symref)'; git rev-parse HEAD";
  const mirrored = await pod.checkOut(remote);
  const byTag = await pod.checkOut(remote, "moved");
  await expect(pod.checkOut(remote, "deleted")).rejects.toThrow("couldn't find remote ref deleted");
  expect(remote.seen.bytes).toBeLessThan(1.5 * HISTORY_BYTES);
  const fresh = remote.sh(`git clone -q . fresh; cd fresh; ${refs}`);
  expect(fresh).toContain("refs/remotes/origin/trunk\n");
  expect([mirrored(refs), byTag(refs)]).toEqual([fresh, fresh]);
  expect(mirrored(`rm -rf ${pod.kept()[0]}; git fsck --no-dangling`)).toBe("");
});

test.each(["main", "refs/heads/main"])("at %s, origin/HEAD is the default branch", async (ref) => {
  const [pod, remote] = [stockedPod(), await serve()];
  for (const _ of ["cold", "from the mirror"]) {
    const sh = await pod.checkOut(remote, ref);
    expect(sh("git symbolic-ref refs/remotes/origin/HEAD")).toBe("refs/remotes/origin/main\n");
  }
});

test.each([
  ["a force push", "git reset --hard HEAD^"],
  ["a deleted branch", "git checkout -b clean HEAD^; git branch -D main"],
])("what %s took off the remote leaves the checkout and the mirror", async (_, purge) => {
  const [pod, remote] = [stockedPod(), await serve()];
  const leak = remote.sh("echo token >leak; git add leak; git commit -qm x; git rev-parse :leak");
  await pod.checkOut(remote);
  remote.sh(purge);
  await pod.buildSpare();
  const objects = "git cat-file --batch-all-objects --batch-check='%(objectname)'";
  for (const _ of [1, 2]) expect((await pod.checkOut(remote))(objects)).not.toContain(leak);
  expect(shellIn(pod.kept()[0])(objects)).not.toContain(leak);
  expect(remote.seen.bytes).toBeLessThan(1.5 * HISTORY_BYTES);
});

test("a large push is downloaded once too", async () => {
  const [pod, remote] = [stockedPod(), await serve()];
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
    "an object through a hard link",
    "p=$(echo objects/pack/*.pack); ln -f $p ../link; chmod u+w ../link; echo >>../link; rm ../link",
  ],
  [
    "its objects for another repository's",
    "mkdir -p objects/info; echo /elsewhere >objects/info/alternates",
  ],
  ["itself for a link to a copy", 'm=$PWD; cd ..; rm -rf copy; mv "$m" copy; ln -s copy "$m"'],
])("a mirror in which a leaf changes %s is not used, and does not stay", async (_, script) => {
  const [pod, remote] = [stockedPod(), await serve()];
  const change = () => shellIn(pod.kept()[0])(script);
  await pod.checkOut(remote);
  change();
  await pod.buildSpare();
  const next = await pod.checkOut(remote);
  expect(remote.seen.bytes).toBeGreaterThan(2 * HISTORY_BYTES);
  expect(next("git fsck; git tag; git status --short; find .git -name note")).toBe("");
  change();
  expect(await pod.countIntact()).toBe(0);
});

test.each(SHELLS)("with %s, a mirror is used until a leaf changes it", async (_, tools) => {
  const [pod, remote] = [stockedPod({ tools }), await serve()];
  await pod.checkOut(remote);
  await pod.buildSpare();
  const inode = shellIn(pod.root)("stat -c %i .spare/tree/a");
  expect((await pod.checkOut(remote))("stat -c %i a; git status --short")).toBe(inode);
  expect(remote.seen.bytes).toBeLessThan(1.5 * HISTORY_BYTES);
  expect(await pod.countIntact()).toBe(1);
  shellIn(pod.kept()[0])("chmod u+x HEAD; chmod u-x HEAD");
  expect(await pod.countIntact()).toBe(0);
});

/** Stands in for the sweep, which would have removed each leaf's directory. */
const leave = (sh) => sh('rm -rf "$(dirname "$PWD")"');

test("mirrors are bounded in size, and the one that was used longest ago goes", async () => {
  const pod = stockedPod({ volumeBytes: 4 * 620 * 1024 });
  const [a, b, c] = [await serve(), await serve(), await serve()];
  for (const remote of [a, b, a, c, a, c, b]) leave(await pod.checkOut(remote));
  expect(pod.kept()).toHaveLength(2);
  expect([a, b, c].map(({ seen }) => Math.round(seen.bytes / HISTORY_BYTES))).toEqual([1, 2, 1]);
});

test("a pod keeps four mirrors", async () => {
  const pod = stockedPod();
  for (const _ of [1, 2, 3, 4, 5]) await pod.checkOut(await serveRepository({ a: "a\n" }));
  expect([pod.kept().length, await pod.countIntact()]).toEqual([4, 4]);
});

test.each([
  ["a history over a quarter", () => serve(), 600],
  [
    "a checkout over three quarters",
    () => serveRepository({ a: "a\n", z: "z".repeat(2 ** 20) }),
    1300,
  ],
])("%s of the volume is checked out, and no mirror is kept", async (_, start, kib) => {
  const pod = stockedPod({ volumeBytes: kib * 1024 });
  expect((await pod.checkOut(await start()))("cat a")).toBe("a\n");
  expect(pod.kept()).toEqual([]);
});

test.each(SHELLS)(
  "with %s, a default branch over a quarter of the volume has no spare tree",
  async (_, tools) => {
    const remote = await serveRepository({ a: "a\n", z: "z".repeat(2 ** 20) });
    remote.sh("git checkout -qb small; git rm -q z; git commit -m small; git checkout -q main");
    const pod = stockedPod({ tools, volumeBytes: 2 * 2 ** 20 });
    await pod.checkOut(remote, "small");
    await pod.buildSpare();
    expect([await pod.countIntact(), shellIn(pod.root)("ls .spare")]).toEqual([1, ""]);
    expect((await pod.checkOut(remote, "small"))("ls; ls .git | grep -c spare || :")).toBe(
      "a\n0\n",
    );
  },
);

const FILES = `git status --short --ignored; git rev-parse HEAD; git ls-files -sv
  find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort
  find . -name .git -prune -o -type f -exec cksum {} + | sort`;

test.each([
  ["nothing", "true", true],
  ["files", "echo new >a; chmod +x d/b; git rm -q c; mkdir e; echo f >e/f", true],
  [
    "a folder for a link, and a file for a folder",
    "git rm -qr c d; ln -s .. d; mkdir c; echo >c/x",
    true,
  ],
  [
    "attributes, which change how unchanged files are written",
    "echo '* eol=crlf' >d/.gitattributes",
    false,
  ],
])("a spare tree equals a fresh clone after a commit of %s", async (_, change, isTaken) => {
  const remote = await serveRepository({ a: "a\n", c: "c\n", "d/b": "b\n", same: "same\n" });
  const pod = stockedPod();
  await pod.checkOut(remote);
  await pod.buildSpare();
  const identity = "stat -c '%i %z' same";
  const inSpare = shellIn(`${pod.root}/.spare/tree`)(identity);
  remote.sh(`${change}; git add -A; git diff --cached --quiet || git commit -m next`);
  const warm = await pod.checkOut(remote);
  expect(warm(identity) === inSpare).toBe(isTaken);
  expect(warm(FILES)).toBe((await stockedPod().checkOut(remote))(FILES));
  // Git must notice an edit that keeps a file's size, however soon it comes.
  expect(warm("echo SAME >same; git status --short; git fsck")).toBe(" M same\n");
});
