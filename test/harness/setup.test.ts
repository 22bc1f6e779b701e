import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { setupSettingsOf } from "../../harness-lib/workspace/setup-settings.ts";
import { useLocalLeaves } from "../support/local-leaf.ts";
import { serveRepository, shellIn } from "../support/repository.ts";
import { bash, orders, outputsOf } from "../support/scripts.ts";
import { SHELLS } from "../support/shell.ts";
import { stockedPod } from "../support/stocked-pod.ts";

const local = useLocalLeaves();

/** A pod whose set-up runs the repository's `install`, which is given. */
async function start(install: string, { files = {}, env = {}, ...facts } = {}) {
  const remote = await serveRepository({ install, a: "a\n", b: "b\n", ...files });
  const pod = stockedPod({
    env: { PROMOTE_SETUP_COMMAND: "sh ./install", PROMOTE_SETUP_CACHES: "~/.cache/tool", ...env },
    ...facts,
  });
  const { repoUrl } = remote;
  const run = (script: string, fields = {}) =>
    local.run({ repoUrl, prompt: orders(bash(script)), ...fields }, { on: pod.sandboxes });
  const branch = (name: string, script: string) =>
    remote.sh(`git checkout -qb ${name}; ${script}; git commit -qam ${name}; git checkout -q main`);
  return { remote, pod, run, branch };
}

const noticesOf = ({ events }) =>
  events.flatMap(({ type, message }) => (type === "notice" ? message : [])).join("\n");

/** Each run adds its name to the cache, which thus says which runs it has been through. */
const signs = (name: string) => `mkdir -p ~/.cache/tool; echo ${name} >>~/.cache/tool/runs`;
const RUNS = "xargs <~/.cache/tool/runs";

test.each(SHELLS)(
  "with %s, only the default branch's set-up fills the caches",
  async (_, tools) => {
    const { run, branch } = await start(signs("main"), { tools });
    branch("stranger", `echo '${signs("stranger")}' >install`);
    const seenBy = async (fields?: object) =>
      outputsOf(await run(`${RUNS}; ${signs("leaf")}`, fields))[0];
    expect(await seenBy({ ref: "stranger" })).toBe("main stranger\n");
    expect(await seenBy({ ref: "stranger" })).toBe("main stranger\n");
    expect(await seenBy()).toBe("main main\n");
    expect(await seenBy()).toBe("main main\n");
  },
);

test("a patch that the checkout starts with is not the default branch's code", async () => {
  const { run, remote } = await start(signs("main"));
  const patch = remote.sh(`echo '${signs("patched")}' >install; git diff; git checkout -q .`);
  expect(outputsOf(await run(RUNS, { startPatches: [patch] }))).toEqual(["main patched\n"]);
  expect(outputsOf(await run(RUNS))).toEqual(["main main\n"]);
});

test("caches that a branch's set-up or a leaf writes to in the pod are filled again", async () => {
  const { run, branch } = await start(signs("main"));
  const write = "for runs in ../../.caches-*/.cache/tool/runs; do echo planted >>$runs; done";
  branch("stranger", `echo '${write}' >install`);
  await run("grep planted ../../.caches-*/.cache/tool/runs", { ref: "stranger" }).then((result) =>
    expect(outputsOf(result)).toEqual(["planted\n"]),
  );
  expect(outputsOf(await run(`${RUNS}; ${write}`))).toEqual(["main\n"]);
  expect(outputsOf(await run(RUNS))).toEqual(["main\n"]);
});

test("a branch that mends the default branch's set-up runs, and pays for the attempt once", async () => {
  const { run, branch } = await start(`${signs("main")}; exit 3`);
  branch("mend", `echo '${signs("mend")}' >install`);
  const [first, second] = [await run(RUNS, { ref: "mend" }), await run(RUNS, { ref: "mend" })];
  expect([outputsOf(first), outputsOf(second)]).toEqual([["mend\n"], ["mend\n"]]);
  expect(noticesOf(first)).toMatch(/No caches were filled.*exit code 3/);
  expect(noticesOf(second)).not.toContain("default branch");
  expect(existsSync(`${first.dir}-setup`)).toBe(false);
});

test.each([
  ["that are too large", { volumeBytes: 4 * 2 ** 20 }, "over a quarter"],
  ["in a pod that leaves share", { isShared: true }, "several leaves at once"],
])("caches %s are not kept, and the transcript says so", async (_, facts, notice) => {
  const install = `${signs("main")}; head -c 1500000 /dev/urandom >~/.cache/tool/large`;
  const { run, pod } = await start(install, facts);
  expect(noticesOf(await run("true"))).toContain(notice);
  expect(pod.kept("caches")).toEqual([]);
});

test.each([
  ["fails", "echo no such package >&2; exit 7", /exit code 7.*no such package/s],
  ["hangs", "sleep 600", /ran for over 1 seconds/],
  ["shows a secret", "echo $PROMOTE_SECRET_NPM; false", /\[masked\]/],
  ["makes what git cannot ignore", "echo >made.keep", /made\.keep/],
])("a set-up that %s fails the leaf before any model call", async (name, install, message) => {
  const env = {
    PROMOTE_SETUP_TIMEOUT_SECONDS: name === "hangs" ? "1" : "",
    PROMOTE_SECRET_NPM: "made-up-token",
  };
  const { run } = await start(install, { env, files: { ".gitignore": "!*.keep\n" } });
  const result = await run("true");
  expect(result).toMatchObject({ status: "failed", reason: "setup_failed", removed: true });
  expect(result.message).toMatch(message);
  expect(local.model.requests).toEqual([]);
});

test.each(SHELLS)(
  "with %s, the patch has the leaf's work and none of the set-up's",
  async (_, tools) => {
    const install = `mkdir modules made; for n in $(seq 101); do echo >modules/$n; done
    echo >made/one; echo >'odd [name]*\\'; echo changed >>a; rm b; git add made`;
    const { run, remote } = await start(install, { tools });
    const result = await run(`ls modules | wc -l; cat a b; git status --short; echo mine >>a
    echo >made/two; echo more >>made/one; touch -d @$(($(date +%s) + 2)) made/one`);
    expect(outputsOf(result)).toEqual(["101\na\nb\n"]);
    expect(remote.sh("git apply --index --numstat --apply", result.patch)).toBe(
      "1\t0\ta\n1\t0\tmade/two\n",
    );
    expect(noticesOf(result)).toMatch(/put back: a, b\..*in no patch: made\/one\./s);
  },
);

test("what a leaf adds to a folder that is hidden as a whole is in the patch", async () => {
  const install = `mkdir -p spec/data; for n in $(seq 101); do echo >spec/data/$n; done; echo >note`;
  const { run, remote } = await start(install, { files: { ".gitignore": "*.log\n" } });
  const result = await run(`echo mine >spec/neü.test; mv a spec/data/; echo >spec/run.log
    rm note; mkdir note; echo >note/mine`);
  remote.sh("git apply --index", result.patch);
  expect(remote.sh("git diff -z --cached --name-status --no-renames").split("\0").join(" ")).toBe(
    "D a A note/mine A spec/data/a A spec/neü.test ",
  );
  expect(noticesOf(result)).not.toMatch(/neü|mine/);
});

test("a follow-up is set up with the earlier changes, and its patch has them all", async () => {
  const { remote, pod } = await start("cp a copy; echo lock >>a; echo again >b");
  const run = (script: string, options: object) =>
    local.run(
      { repoUrl: remote.repoUrl, prompt: orders(bash(script)) },
      { on: pod.sandboxes, keep: true, ...options },
    );
  const first = await run("echo first >>a; rm b; echo >new", {});
  local.model.script = ({ results }) =>
    results.length < 2 ? { tools: [bash("cat copy >seen")] } : "Done.";
  const { patch } = await run("", { earlier: first.kept });
  remote.sh("git apply", patch);
  expect(shellIn(remote.dir)("git status --short; cat a seen")).toBe(
    " M a\n D b\n?? new\n?? seen\na\nfirst\na\nfirst\n",
  );
});

const settingsFor = (caches: string, timeout = "") =>
  setupSettingsOf(
    new Map([
      ["PROMOTE_SETUP_COMMAND", "a\r\nb\r\n"],
      ["PROMOTE_SETUP_CACHES", caches],
      ["PROMOTE_SETUP_TIMEOUT_SECONDS", timeout],
    ]),
  );

test("a pod's settings are read as people write them, and a cache must be in the home", () => {
  expect(settingsFor("~/.npm/: ~/.cache/uv:~/.cache:~/.npm:")).toEqual({
    command: "a\nb",
    caches: [".npm", ".cache"],
    timeoutSeconds: 600,
  });
  for (const path of ["~", "/tmp/x", "node_modules", "~/../work", "~/.", "~/.claude/skills"]) {
    expect(() => settingsFor(path)).toThrow(`names "${path}" as a cache`);
  }
  expect(() => settingsFor("", "10m")).toThrow('is "10m"');
});
