import { join } from "node:path";
import { beforeAll, expect, test, vi } from "vitest";
import { collectChanges } from "../../core/changes/collect.ts";
import { describeWork } from "../../core/leaf/other-work.ts";
import { runGit } from "../../workflow/git.ts";
import { tempDir, writeTree } from "../support/files.ts";
import { shellIn } from "../support/repository.ts";

// `origin` has a submodule, a pull request and an old tag, by the agent's user, on no branch.
// `lib` is a dependency.
const remotes = writeTree(tempDir(), {
  "origin/a": "1\n2\n3\n4\n5\n6\n7\n8\n9\n",
  "origin/.gitignore": "ignored/\n",
  "origin/.gitattributes": "*.txt text diff\n",
  "origin/src/main": "main\n",
  "lib/code": "old\n",
});
const PRELUDE = `lib=${remotes}/lib
  export GIT_ALLOW_PROTOCOL=file
  commit() { echo "$1" >"$1"; git add -A; git commit -qm "Add $1"; }
`;

beforeAll(() => {
  vi.stubEnv("GIT_CONFIG_GLOBAL", "/dev/null");
  vi.stubEnv("GIT_COMMITTER_NAME", "agent");
  vi.stubEnv("GIT_COMMITTER_EMAIL", "agent@example.com");
  shellIn(remotes)(`${PRELUDE}
    cd lib; git init -b main; commit first; git tag v1; commit second
    cd ../origin; git init -b main; git submodule add $lib deps/lib; git -C deps/lib checkout v1
    commit start; git checkout --detach; commit pull; git update-ref refs/pull/1/head HEAD
    git checkout --detach main
    (export EMAIL=agent@example.com GIT_COMMITTER_DATE=2020-01-01T00:00:00; commit released)
    git tag -am v0 v0; git checkout main`);
});

/** Runs a script as an agent in a fresh checkout, or in a worktree of one that `owner` has prepared. */
async function work(script: string, { owner = "", given = undefined } = {}) {
  const root = tempDir();
  const sh = shellIn(root, "agent");
  const open = owner
    ? `mv work own; cd own; ${owner}; git worktree add --detach ../work main; cd ../work`
    : "cd work; git checkout --detach";
  const start = `${PRELUDE} git clone -q ${remotes}/origin work; { ${open}; } >&2; git rev-parse HEAD`;
  const base = sh(start).trim();
  sh(`${PRELUDE} cd work; ${script}`);
  const host = { scratch: tempDir(), run: runGit };
  const checkout = {
    host,
    dir: join(root, "work"),
    base,
    shared: owner !== "",
    given,
    maxBytes: 1 << 20,
  };
  const changes = await collectChanges(checkout);

  /** Applies a patch where the user would, who has only what the remotes have. */
  const apply = ({ patch, base, repository = "" }) => {
    const remote = `${remotes}/${/lib$/.test(repository) ? "lib" : "origin"}`;
    const start = base ? `git fetch -q ${remote} ${base}; git checkout -q FETCH_HEAD` : ":";
    const script = `git init -q; ${start}; git apply --index --allow-empty; git diff --cached --name-only`;
    return shellIn(tempDir())(script, patch).split("\n").filter(Boolean).join(" ");
  };
  const summary = [
    apply({ patch: changes.patch, base }),
    ...(changes.otherWork ?? []).map(
      (each) =>
        `${describeWork(each)
          .replace(root, "")
          .replace(/\b[0-9a-f]{7,12}\b/, "ID")}: ${apply(each)}`,
    ),
  ];
  return { ...changes, summary };
}

const fetchLib = "git submodule -q update --init; cd deps/lib";
// Nothing connects to this remote.
const ignoredClone =
  "git clone $lib ignored/lib; cd ignored/lib; git remote set-url origin https://git.invalid/lib";

// Each row gives the files of the patch, and then those of each piece of other work.
test.each([
  ["a new repository", "git init app; cd app; commit x; echo >y", ["app/x app/y"]],
  ["one without a commit", "echo >b; git init app; echo >app/x; git init empty", ["app/x b"]],
  ["one that the agent staged", "git init app; (cd app; commit x); commit b", ["app/x b"]],
  ["one that holds only another", "git init p; git init p/q; echo >p/q/x", ["p/q/x"]],
  [
    "one made from a template",
    "git clone $lib app; git -C app remote remove origin",
    ["app/code app/first app/second"],
  ],
  [
    "one cloned from a scratch folder",
    "git init ../app; (cd ../app; commit x); git clone ../app",
    ["app/x"],
  ],
  ["one in a tracked folder", "cd src; git init; commit x", ["src/x"]],
  [
    "one inside another, under awkward names",
    `git init 'a *'; cd 'a *'; commit x; git init ./-é; echo >./-é/y`,
    ['"a */-\\303\\251/y" a */x'],
  ],
  [
    "one that ignores files, and tracks one of them",
    "git init app; cd app; echo '*.o' >.gitignore; mkdir ignored; touch 1.o 2.o ignored/x; git add -f 1.o",
    ["app/.gitignore app/1.o"],
  ],
  [
    "another branch of one",
    "git init -b one app; cd app; commit x; git checkout -b two; commit y; git checkout one",
    ["app/x", "branch two of app: x y"],
  ],
  ["a changed clone", "git clone $lib lib; cd lib; commit x; echo >y", ["", "repository lib: x y"]],
  ["an ignored clone", `${ignoredClone}; commit x; echo >y`, ["", "repository ignored/lib: x y"]],
  [
    "a branch of an ignored clone",
    `${ignoredClone}; git checkout -b fix; commit x; git checkout main`,
    ["", "branch fix of ignored/lib: x"],
  ],
  [
    "a worktree of an ignored clone",
    `${ignoredClone}; git worktree add ../a; cd ../a; commit x`,
    ["", "worktree /work/ignored/a of ignored/lib: x"],
  ],
  ["a submodule's commit", `${fetchLib}; commit x`, ["", "submodule deps/lib: x"]],
  ["a submodule's edit", `${fetchLib}; echo new >code`, ["", "submodule deps/lib: code"]],
  ["a submodule that moved on", `${fetchLib}; git checkout origin/main`, ["deps/lib"]],
  ["a new submodule", "git submodule add $lib more", [".gitmodules more"]],
  [
    "a commit that a submodule's update left",
    `${fetchLib}; commit x; cd ../..; git submodule update`,
    ["", "commit ID of deps/lib: x"],
  ],
  ["a submodule that was never fetched", "echo >deps/lib/x", ["", "submodule deps/lib: x"]],
  ["a branch", "git checkout -b fix; commit x; git checkout main; echo >b", ["b", "branch fix: x"]],
  [
    "a branch off the agent's own commit",
    "commit x; git checkout -b fix; commit y; git checkout -",
    ["x", "branch fix: x y"],
  ],
  [
    "a branch off a pull request",
    "git fetch origin refs/pull/1/head:pr; git checkout pr; commit x; git checkout main",
    ["", "branch pr: x"],
  ],
  [
    "a branch under another's name",
    "git checkout -b fix; export GIT_COMMITTER_EMAIL=o@example.com; commit x; git checkout main",
    ["", "branch fix: x"],
  ],
  [
    "a branch made by plumbing",
    "echo >x; git add x; git branch fix $(git commit-tree -p HEAD -m x $(git write-tree)); git rm -f x",
    ["", "branch fix: x"],
  ],
  [
    "a branch that was pushed to a folder",
    "git init --bare ../bare; git remote add near ../bare; git checkout -b fix; commit x; git push near fix; git checkout main",
    ["", "branch fix: x"],
  ],
  ["a tag", "commit x; git tag -am v9 v9; git reset --hard main", ["", "tag v9: x"]],
  ["commits that a checkout left", "commit x; commit y; git checkout main", ["", "commit ID: x y"]],
  [
    "stashes",
    "echo >>a; git stash push -m one; echo >x; git stash push -um two",
    ["", "stash 0 (On (no branch): two): x", "stash 1 (On (no branch): one): a"],
  ],
  [
    "the only worktree, ignored",
    "echo .worktrees >>.gitignore; git worktree add -b fix .worktrees/fix; cd .worktrees/fix; commit x; echo >y",
    [".gitignore x y", "worktree .worktrees/fix: x y"],
  ],
  [
    "worktrees inside and outside",
    "git worktree add in; git worktree add ../out; (cd in; commit x); echo >../out/y",
    ["", "worktree /out: y", "worktree in: x"],
  ],
  [
    "a worktree beside edits",
    "echo >b; git worktree add ignored/w; cd ignored/w; git init app; echo >app/x",
    ["b", "worktree ignored/w: app/x"],
  ],
  [
    "a worktree whose folder is gone",
    "echo >b; git worktree add --detach ../w; (cd ../w; commit x); rm -rf ../w",
    ["b", "worktree /w: x"],
  ],
  [
    "a worktree of a clone elsewhere",
    "git clone $lib ../clone; git -C ../clone worktree add $PWD/lib; cd lib; commit x",
    ["", "worktree lib: x"],
  ],
  ["Latin-1 that is declared text", "printf 'caf\\351\\n' >menu.txt", ["menu.txt"]],
])("work comes back from %s", async (_, script, expected) => {
  const { summary, incomplete } = await work(script);
  expect([incomplete?.message, summary]).toEqual([undefined, expected]);
});

test.each([
  [
    "a dependency",
    "git clone $lib lib; git clone --depth 1 -b v1 file://$lib old; git clone -n $lib bare; git add -A",
  ],
  [
    "a dependency fetched by hand",
    "git init lib; cd lib; git fetch $lib v1; git checkout FETCH_HEAD",
  ],
  ["an untouched submodule", fetchLib],
  ["an untouched worktree", "git worktree add --detach w v0; git worktree add ../out"],
  [
    "a fetched pull request",
    "git fetch origin refs/pull/1/head:pr; git checkout --detach pr; git checkout main",
  ],
  ["a pushed branch", "git checkout -b p; commit x; git push origin p:pushed; git checkout main"],
  [
    "what the agent threw away",
    "commit x; git reset --hard main; git checkout -b t; commit y; git checkout main; git branch -D t",
  ],
])("%s is not work", async (_, script) => {
  const { patch, otherWork, incomplete } = await work(script);
  expect([patch, otherWork, incomplete]).toEqual(["", undefined, undefined]);
});

test.each([
  ["an amend", "commit a; echo again >a; git commit --amend -am again"],
  ["a merge", "git checkout -b fix; commit a; git checkout main; git merge fix"],
  [
    "a squash",
    "git checkout -b fix; sed -i 1d a; git commit -am one; git checkout main; git merge --squash fix; echo >>a",
  ],
  ["a cherry-pick", "commit a; c=$(git rev-parse HEAD); git checkout main; git cherry-pick -x $c"],
  ["a stash that was applied", "echo >>a; git stash; git stash apply"],
  ["a merged worktree", "git worktree add ../fix; (cd ../fix; commit a); git merge fix"],
  ["an orphan branch", "git checkout --orphan fresh; echo >>a"],
])("after %s, the patch is all there is", async (_, script) => {
  expect((await work(script)).summary).toEqual(["a"]);
});

test("a patch that only seems to be there in reverse is still given", async () => {
  const { summary } = await work(`yes | head -20 >a; git commit -am repeat
    git checkout -b fix; sed -i 1d a; git commit -am shorter; git checkout -`);
  expect(summary).toEqual(["a", "branch fix: a"]);
});

test("a worktree that is the patch keeps its commits, and an unchanged clone is named", async () => {
  const { otherWork, notices } = await work(
    "git clone $lib lib; git worktree add ignored/w; cd ignored/w; commit x; commit y",
  );
  const commits = [{ message: "Add x" }, { message: "Add y" }];
  expect(otherWork).toMatchObject([{ inPatch: true, commits }]);
  expect(notices).toEqual([expect.stringMatching(/^lib is a clone/)]);
});

test("ignored repositories that builds and tests leave are named, and are not work", async () => {
  const { patch, otherWork, incomplete, notices } = await work(
    `(${ignoredClone}; echo built >code); git init ignored/fixture; (cd ignored/fixture; commit x)
     git init ignored/broken; echo [ >ignored/broken/.git/config`,
  );
  expect([patch, otherWork, incomplete]).toEqual(["", undefined, undefined]);
  expect(notices).toEqual([
    expect.stringContaining("ignored/broken, ignored/fixture, ignored/lib"),
  ]);
});

test("files that the agent was given stay out of the patch", async () => {
  const { summary } = await work("echo >'g*'; echo >given; echo >>a", {
    given: { paths: ["g*", "a"], changed: [] },
  });
  expect(summary).toEqual(["given"]);
});

test("in a worktree of the user's repository, only the agent's work counts", async () => {
  const owner = `git checkout -b theirs; commit mine; echo >>a; git stash
    git worktree add ../other; echo >../other/dirty`;
  expect((await work(":", { owner })).summary).toEqual([""]);
  const { summary } = await work(
    `commit x; git checkout -b fix main; commit y; git checkout --detach main
     git worktree add ignored/w; echo >ignored/w/z`,
    { owner },
  );
  expect(summary).toEqual(["", "worktree ignored/w: z", "branch fix: y", "commit ID: x"]);
});

test("what cannot be given is named, and the rest comes back", async () => {
  const { summary, incomplete } = await work(
    `branch() { git checkout -b $1 main; yes $1 | head -c $2 >$1; git add $1; git commit -m $1; }
     branch huge 1100000; branch one 500000; branch two 500000; git checkout main
     echo >b; git clone $lib lib; echo broken >lib/.git/index`,
  );
  expect(summary).toEqual(["b", "branch one: one"]);
  expect(incomplete.message).toMatch(
    /patch of lib: .*index.* patch of branch huge: it is over the limit.* patch of branch two: /s,
  );
});
