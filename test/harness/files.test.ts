import { randomBytes } from "node:crypto";
import { gzipSync } from "node:zlib";
import { beforeEach, expect, onTestFinished, test } from "vitest";
import { limitResults, readResultBytes } from "../../core/store/results-budget.ts";
import { fileEntry, readTar, unpack, writeTar } from "../../harness-lib/files/archive.ts";
import { maskConversation } from "../../harness-lib/files/kept-leaf.ts";
import { Admission } from "../../harness-lib/index.ts";
import { localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { startReplica } from "../support/replica.ts";
import { serveRepository } from "../support/repository.ts";
import { runLastCommand } from "../support/scripts.ts";
import { SHELLS } from "../support/shell.ts";

const SECRET = "made-up-pool-token-9c41";
const local = useLocalLeaves();
const sandboxes = localSandboxes({ TOKEN: SECRET, PROMOTE_SECRET_TOKEN: SECRET });
const file = (path: string, content: string | Buffer, executable = false) => ({
  path,
  base64: Buffer.from(content).toString("base64"),
  executable,
});
const addedIn = (patch: string) => patch.match(/^\+.*/gm);

beforeEach(async () => {
  await local.store.redis.flushall();
  local.model.script = runLastCommand("bash");
});

async function harness(parts = {}) {
  const replica = await startReplica({
    store: local.store,
    sandboxes,
    runtime: local.models,
    ...parts,
  });
  onTestFinished(replica.stop);
  const { client } = replica;
  const submit = (sessionId: string, command: string, more = {}) =>
    client.submit({ sessionId, kind: "prompt", prompt: `RUN ${command}`, ...more });
  const run = async (sessionId: string, command: string, more = {}) =>
    client.wait((await submit(sessionId, command, more)).sessionId);
  return { client, submit, run };
}

test("inputs go in and outputs come out byte for byte, whatever their names", async () => {
  const { client, run } = await harness();
  const inputs = [
    file("in/-rf $(x) 'é' [1].bin", randomBytes(3000)),
    file(`in/${"long".repeat(50)}/.hidden`, ""),
    file("tool", "#!/bin/sh\nmkdir out; echo a >out/a.csv; ln out/a.csv out/b.csv; : >out/c", true),
  ];
  const result = await run("a", "./tool", { inputs, outputs: ["./in/", "**/*.csv", "tool"] });
  expect(result).toMatchObject({ status: "responded" });
  expect(await client.outputs("a")).toEqual([
    ...inputs.slice(0, 2),
    file("out/a.csv", "a\n"),
    file("out/b.csv", "a\n"),
    inputs[2],
  ]);
  expect(result.outputs).toContainEqual({ path: "out/a.csv", bytes: 2 });
  expect(local.model.requests[0].system).toMatch(/working directory: .*"tool".*"\*\*\/\*\.csv"/s);
  expect((await client.details("a")).envelope).not.toHaveProperty("inputs");
});

test("an output that is missing, too large or shows a secret fails the leaf, and the rest is kept", async () => {
  const { client, run } = await harness();
  const { repoUrl } = await serveRepository({ ".gitignore": "out\n" });
  const command = `echo new >fix; mkdir out; cd out; echo ok >ok; truncate -s 17M big; mkfifo pipe; echo $TOKEN >text; printf '\\377\\0%s' $TOKEN >bin; echo $TOKEN | iconv -t UTF-16 >wide; : >$TOKEN; echo finished`;
  const result = await run("a", command, { repoUrl, outputs: ["out", "*.pdf"] });
  expect(result).toMatchObject({ status: "failed", reason: "output_failed", text: "finished\n" });
  expect(addedIn(result.patch)).toEqual(["+++ b/fix", "+new"]);
  for (const fault of [
    "no file matches *.pdf",
    "out/big (17.8 MB) takes them over the limit",
    "out/pipe is not a regular file",
    ...["text", "bin", "wide", "[masked]"].map((name) => `${name} would show the value of TOKEN`),
  ]) {
    expect(result.message).toContain(fault);
  }
  expect(await client.outputs("a")).toEqual([file("out/ok", "ok\n")]);
});

test("inputs are in no patch, and never replace a file of the checkout", async () => {
  const { run } = await harness();
  const { repoUrl, sh } = await serveRepository({ ".gitignore": "!data.csv\n", kept: "1\n" });
  sh("ln -s .. up; git add .; git commit -m link");
  const inputs = [file("data.csv", "1\n"), file("a b/[c].txt", "2\n")];
  const command = "git status -s; echo 3 >>kept; git add -f .; git commit -qm all";
  const result = await run("a", command, { repoUrl, inputs });
  expect(result.text).not.toContain("a b");
  expect(addedIn(result.patch)).toEqual(["+++ b/kept", "+3"]);

  const clashing = [file("kept", "2\n"), file("up/x", "")];
  expect(await run("b", "true", { repoUrl, inputs: clashing })).toMatchObject({
    reason: "input_failed",
    message: expect.stringContaining("kept, up/x"),
    usage: { turns: 0 },
  });
});

test.each([
  { inputs: [file("../x", "")] },
  { inputs: [file("/x", "")] },
  { inputs: [file("a/.GIT/config", "")] },
  { inputs: [file("a", ""), file("a/b", "")] },
  { inputs: [file("a", Buffer.alloc(16 * 1024 * 1024 + 1))] },
  { outputs: ["../*"] },
  { outputs: ["/tmp/x"] },
  { continues: "a", prompt: undefined },
])("a bad envelope is refused (%#)", async (fields) => {
  const { submit } = await harness();
  await expect(submit("b", "true", fields)).rejects.toMatchObject({ code: "invalid_request" });
});

test("a chain of follow-ups has the conversation and the working directory, without secrets", async () => {
  const { client, run } = await harness();
  const first = await run(
    "a",
    "mkdir empty; echo one >notes; ln -s $PWD/notes link; echo $TOKEN >token; echo $TOKEN; pwd",
    { inputs: [file("given", "old\n")], subagents: false },
  );
  const stored = await unpack(JSON.parse(await local.store.redis.get("test:leaf:v1:kept:a")));
  expect(stored.map(({ data }) => data).join()).not.toContain(SECRET);

  const inputs = [file("given", "new\n")];
  const second = await run("b", "echo two >>link; ls; pwd", { continues: "a", inputs });
  const [firstDir, secondDir] = [first, second].map(({ text }) => text.split("\n").at(-2));
  expect(second.text).toBe(`empty\ngiven\nlink\nnotes\n${secondDir}\n`);
  expect(second).toMatchObject({ continues: "a", usage: { turns: 2 } });
  const { body, system, tools } = local.model.requests.at(-1);
  expect(JSON.stringify(body.messages)).toContain(`[masked]\\n${secondDir}`);
  expect(JSON.stringify(body)).not.toContain(firstDir);
  expect(system).toContain("token (it held the value of TOKEN)");
  expect(tools).not.toContain("task");

  expect((await run("c", "cat notes given", { continues: "b" })).text).toBe("one\ntwo\nnew\n");
  expect(local.model.requests.at(-1).results).toHaveLength(3);
  expect((await run("d", "cat notes", { continues: "a" })).text).toBe("one\n");
  expect((await client.details("c")).envelope).toMatchObject({ continues: "b", subagents: false });
});

test("a follow-up has the same commit, and its patch holds the whole chain", async () => {
  const { run, submit } = await harness();
  const { repoUrl, sh } = await serveRepository({ ".gitignore": "out\n", code: "0\n", old: "x" });
  const first = await run("a", "echo 1 >>code; rm old; mkdir out; echo r >out/r; echo n >new", {
    repoUrl,
    inputs: [file("data", "d\n")],
    outputs: ["out", "new"],
    maxTurns: 1,
  });
  expect(first).toMatchObject({
    reason: "max_turns",
    outputs: [{ path: "new" }, { path: "out/r" }],
  });
  sh("echo moved >other; git add .; git commit -m later");
  await run("b", "echo 2 >>code", { continues: "a" });
  const third = await run("c", "cat data out/r new; ls", { continues: "b" });
  expect(third).toMatchObject({ commit: first.commit, text: "d\nr\nn\ncode\ndata\nnew\nout\n" });
  sh(`git checkout -q ${first.commit}; git apply`, third.patch);
  expect(sh("cat code; ls")).toBe("0\n1\n2\ncode\nnew\n");
  await expect(submit("d", "true", { continues: "a", ref: "main", repoUrl })).rejects.toThrow(
    "cannot change that",
  );
});

test("a leaf that cannot be continued is refused at once, with the cause", async () => {
  const admission = new Admission({ path: () => "" }, local.store);
  const { client, run, submit } = await harness({ admission });
  const refusalAfter = (continues: string) =>
    submit("next", "true", { continues }).catch(({ code, message }) => `${code} ${message}`);
  expect(await refusalAfter("none")).toMatch(/^leaf_not_found .*expired/);

  await submit("open", "sleep 600");
  expect(await refusalAfter("open")).toMatch(/^cannot_continue .*still/);
  await client.wait((await client.cancel("open")).sessionId);
  expect(await refusalAfter("open")).toMatch(/^cannot_continue .*cancelled/);

  expect(await run("large", "truncate -s 33M big; echo ok")).toMatchObject({ status: "responded" });
  expect(await refusalAfter("large")).toMatch(/^cannot_continue .*over 32 MiB/);

  const summary = { ...(await run("revoked", "echo ok")), configRef: "sha256:gone" };
  await local.store.redis.hset("test:leaf:v1:record:revoked", "summary", JSON.stringify(summary));
  admission.revoked = () => new Set(["sha256:gone"]);
  expect(await refusalAfter("revoked")).toMatch(/^config_revoked/);
});

test("what is kept for follow-ups makes way within the budget, and outputs do not", async () => {
  const { client, run, submit } = await harness();
  await limitResults(local.store, 400_000);
  const fill = "head -c 200000 /dev/urandom >noise; echo ok | tee report";
  for (const id of ["a", "b"]) await run(id, fill, { outputs: ["report"] });
  const { records, transcripts } = await readResultBytes(local.store);
  expect(transcripts).toBeGreaterThan(200_000);
  expect(records + transcripts).toBeLessThanOrEqual(400_000);
  expect(await local.store.redis.keys("*:kept:*")).toEqual(["test:leaf:v1:kept:b"]);
  await expect(submit("c", "true", { continues: "a" })).rejects.toThrow("make way");
  expect(await client.outputs("a")).toEqual([file("report", "ok\n")]);
  expect((await run("c", "wc -c <noise", { continues: "b" })).text).toBe("200000\n");
});

test.each(SHELLS)("long names and links travel with %s", async (_, PATH) => {
  const { client, run } = await harness({ sandboxes: localSandboxes({ PATH }) });
  const inputs = [file(`${"deep/".repeat(30)}é`, "in\n")];
  await run("a", "ln -s deep/*/*/.. up; echo out >'a b'; echo ok", { inputs });
  const result = await run("b", "readlink up", { continues: "a", outputs: ["a*", "deep"] });
  expect(result).toMatchObject({ status: "responded", text: "deep/deep/deep/..\n" });
  expect(await client.outputs("b")).toEqual([file("a b", "out\n"), ...inputs]);
});

test("a compressed tar from a pod is not unpacked", () => {
  expect(() => readTar(gzipSync(writeTar([fileEntry("a", Buffer.alloc(1))])))).toThrow(
    "compressed",
  );
});

test("signed thinking stays as it is, unless it holds a secret", () => {
  const thinking = (text: string) => ({ type: "thinking", thinking: text, signature: "s" });
  const mask = (text: string) => text.replace(SECRET, "[masked]");
  expect(maskConversation([thinking("fine"), thinking(SECRET)], mask)).toEqual([
    thinking("fine"),
    { type: "text", text: "[masked]" },
  ]);
});
