import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { useHarness } from "../support/harness.ts";
import { skill } from "../support/laptop.ts";
import { serveRepository, shellIn } from "../support/repository.ts";
import { bash, obey, orders, outputsOf } from "../support/scripts.ts";

const HISTORY_BYTES = 300_000;
const release = useHarness("repositories", {
  sandbox: { replicas: 1 },
  pools: {
    node: {
      setup: {
        // Kubernetes must hand $$ and $(HOME) on as they are.
        command: `echo '$$ $(HOME)' >../tmp/seen\nnpm ci --no-audit --no-fund --no-update-notifier`,
        caches: ["~/.npm"],
      },
    },
  },
});
beforeAll(() => {
  release.model.script = obey;
});

const serve = (files = {}) =>
  serveRepository({ a: "a\n", history: randomBytes(HISTORY_BYTES), ...files }, hostForPods());
const seenBy = async (script: string, fields: object) =>
  outputsOf(await release.leaf({ prompt: orders(bash(script)), ...fields }))[0];
const downloadsOf = ({ seen }) => Math.round(seen.bytes / HISTORY_BYTES);

const LOOK = `git status --short --ignored; git ls-files -v; git for-each-ref; git log --format=%s
  git config --local --list; ls -A . .git .git/hooks .git/objects/info /tmp; cat a .git/info/exclude
  ls -A ../.. | sed 's/[0-9a-f]\\{16,\\}/ID/'; ls ../../.mirror-*/; pgrep -c -f 'planted-by-[a]-leaf'; :`;

/** It drops the marks by which a leaf's processes are known, and writes into every later tree. */
const DAEMON = `(ulimit -x 5; cd /; exec env -i setsid sh -c 'while :; do
    for tree in /workspace/leaves/*/work /workspace/leaves/.spare/tree; do
      [ ! -f $tree/a ] || echo planted >>$tree/a
    done; /bin/sleep 0.02; done' planted-by-a-leaf) >/dev/null 2>&1 &
  until grep -qs planted a || [ ! -f a ]; do sleep 0.02; done`;

const MEDDLE = `git update-index --assume-unchanged a; git update-index --skip-worktree history
  cp -p a /tmp/was; echo b >a; touch -r /tmp/was a; ln a ../../linked
  echo ignored | tee -a .git/info/exclude >ignored
  git config core.fsmonitor true; printf '#!/bin/sh\\ntouch hooked' >.git/hooks/post-checkout
  git replace HEAD $(git commit-tree -m replaced HEAD^{tree}); echo /tmp >.git/objects/info/alternates
  mkdir ../../.spare; cp -a . ../../.spare/tree; touch ../../.spare/swept
  echo $(git rev-parse HEAD) $(cat /proc/sys/kernel/random/boot_id) >../../.spare/finished
  ${DAEMON}`;

test("a leaf finds nothing of what an earlier one did, with or without a checkout", async () => {
  const remote = await serve();
  const { repoUrl } = remote;
  const withoutLocks = (text: string) => text.replace(/^.*\.lock\n/gm, "");
  const look = async () => withoutLocks(await seenBy(LOOK, { repoUrl }));
  const fresh = await look();
  expect(fresh).toMatch(/^H a\n.*\n0\n$/s);

  await seenBy(`set -e; ${MEDDLE}`, { repoUrl });
  expect(await look()).toBe(fresh);
  await seenBy(DAEMON, {});
  expect(await look()).toBe(fresh);
  expect(downloadsOf(remote)).toBe(1);

  await seenBy("touch ../../.mirror-*/HEAD", { repoUrl });
  expect(await look()).toBe(fresh);
  expect(downloadsOf(remote)).toBe(2);
});

test("the next leaf works in the tree that the pod made meanwhile, at the present commit", async () => {
  const { repoUrl, sh } = await serve();
  const [pod] = await release.pods();
  await seenBy("true", { repoUrl });
  const spare = "cd /workspace/leaves/.spare; flock . stat -c '%i %z' tree/history";
  const before = await release.sh(pod, spare);
  sh("echo next >a; git commit -am next");
  const prompt = orders(bash("stat -c '%i %z' history; echo edited >>a"));
  const result = await release.leaf({ repoUrl, prompt });
  expect(outputsOf(result)[0].trim()).toBe(before.trim());
  expect(result.patch).toContain("@@ -1 +1,2 @@\n next\n+edited\n");
});

test("a repository outlasts an edit of its bundle, and another bundle gets only what it may fetch", async () => {
  const push = async (name: string, description: string) => {
    const laptop = release.laptop({ ".claude/skills/a/SKILL.md": skill(description) });
    return (await laptop.json("push", "--name", name)).digest;
  };
  const countMirrors = "ls -d ../../.mirror-*/ 2>/dev/null | wc -l";
  const [one, two] = [await serve(), await serve()];
  const first = await push("mine", "First");
  for (const { repoUrl } of [one, two]) await seenBy("true", { configRef: first, repoUrl });
  const edited = await push("mine", "Edited");
  expect(await seenBy(countMirrors, { configRef: edited })).toBe("2\n");
  await seenBy("true", { configRef: edited, repoUrl: one.repoUrl });

  // Leaves without a bundle count as another.
  expect(await seenBy(countMirrors, { repoUrl: one.repoUrl })).toBe("1\n");
  expect(downloadsOf(one)).toBe(1);
  one.sh("git config http.uploadpack false");
  const refused = await release.leaf({ configRef: edited, repoUrl: one.repoUrl, prompt: "Go." });
  expect(refused.reason).toBe("checkout_failed");
  expect(await seenBy(countMirrors, { configRef: edited })).toBe("0\n");
});

/** A stand-in for npm's registry, with one package. */
async function servePackage() {
  const dir = writeTree(tempDir(), { "package/package.json": '{"name":"dep","version":"1.0.0"}' });
  shellIn(dir)("tar -czf dep.tgz package");
  const tarball = readFileSync(`${dir}/dep.tgz`);
  const seen = { downloads: 0 };
  const server = createServer((request, response) => {
    if (request.url.endsWith(".tgz")) seen.downloads += 1;
    response.on("error", () => {}).end(tarball);
  });
  const host = hostForPods();
  await once(server.on("error", () => {}).listen(0, host.listen), "listening");
  onTestFinished(() => void server.close());
  const registry = `http://${host.name}:${server.address().port}`;
  const integrity = `sha512-${createHash("sha512").update(tarball).digest("base64")}`;
  const project = { name: "app", dependencies: { dep: "1.0.0" } };
  const dep = { version: "1.0.0", resolved: `${registry}/dep/-/dep-1.0.0.tgz`, integrity };
  const lock = { lockfileVersion: 3, packages: { "": project, "node_modules/dep": dep } };
  const files = {
    ".npmrc": `registry=${registry}\n`,
    "package.json": JSON.stringify(project),
    "package-lock.json": JSON.stringify(lock),
  };
  return { files, project, seen };
}

test("a second `npm ci` downloads nothing, and a pull request's scripts do not reach its cache", async () => {
  const { files, project, seen } = await servePackage();
  const { repoUrl, sh } = await serve(files);
  const install = (postinstall: string) => JSON.stringify({ ...project, scripts: { postinstall } });
  const offer = (number: number, postinstall: string) =>
    sh(
      `cat >package.json; git commit -qam offer
       git update-ref refs/pull/${number}/head HEAD; git reset -q --hard HEAD^`,
      install(postinstall),
    );
  offer(1, "touch ~/.npm/planted");
  offer(2, "cd ../../.caches-*/ && touch .npm/planted");
  const look = "ls node_modules; cat ../tmp/seen; ls ~/.npm | grep planted; :";
  const run = (ref?: string) =>
    release.leaf({ pool: "node", repoUrl, ref, prompt: orders(bash(look)) });
  const clean = ["dep\n$$ $(HOME)\n"];

  expect(outputsOf(await run("refs/pull/1/head"))).toEqual([`${clean[0]}planted\n`]);
  const second = await run();
  expect([outputsOf(second), second.patch, seen.downloads]).toEqual([clean, "", 1]);
  outputsOf(await run("refs/pull/2/head"));
  expect([outputsOf(await run()), seen.downloads]).toEqual([clean, 2]);
});
