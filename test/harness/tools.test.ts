import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { removeWorkspace, Workspace } from "../../harness-lib/workspace/workspace.ts";
import { localSandboxes, useLocalLeaves } from "../support/local-leaf.ts";
import { bash, call, orders, outputsOf } from "../support/scripts.ts";
import { SHELLS } from "../support/shell.ts";

const local = useLocalLeaves();

function isAlive(pid: string) {
  return existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
}

describe.each(SHELLS)("with %s", (_, PATH) => {
  const on = localSandboxes({ PATH, PROMOTE_SECRET_TOKEN: "made-up-pool-token" });
  const run = (...calls: object[]) => local.run({ prompt: orders(...calls) }, { on });

  test("files are written, edited, read, searched and listed", async () => {
    const path = "src/it's $(a) file.ts";
    const outputs = outputsOf(
      await run(
        call("write", { path, content: "one\r\ntwo é\r\n" }),
        call("edit", { path, edits: [{ oldText: "one", newText: "-$& 1" }] }),
        call("read", { path }),
        call("grep", { pattern: "-$&", literal: true, glob: "*.ts" }),
        call("grep", { pattern: "TWO|three", ignoreCase: true, path }),
        call("find", { pattern: "src/**/*.ts" }),
        call("ls", {}),
        call("write", { path: "~/empty", content: "" }),
        bash("wc -c <$HOME/empty"),
        call("ls", { path: "nowhere" }),
      ),
    );
    expect(outputs.slice(2).map((output) => output.trim())).toEqual([
      "-$& 1\r\ntwo é",
      `${path}:1:-$& 1`,
      `${path}:2:two é`,
      path,
      "src/",
      expect.stringContaining("Successfully wrote"),
      "0",
      expect.stringContaining("ERROR There is no"),
    ]);
  });

  test("a file that cannot be read whole is never written back", async () => {
    const edit = (path: string) =>
      call("edit", { path, edits: [{ oldText: "start", newText: "x" }] });
    const outputs = outputsOf(
      await run(
        bash(
          "{ echo start; head -c 17000000 /dev/zero; } >big; printf 'start \\351' >latin; mkfifo pipe",
        ),
        edit("big"),
        edit("latin"),
        call("read", { path: "pipe" }),
        bash("cat big latin | wc -c"),
      ),
    );
    expect(outputs.slice(1)).toEqual([
      expect.stringContaining("over 16 MiB"),
      expect.stringContaining("not UTF-8"),
      expect.stringContaining("not a regular file"),
      "17000013\n",
    ]);
  });

  test("long output is cut, and the rest stays in the sandbox", async () => {
    const [long, head, failed] = outputsOf(
      await run(bash("seq 100000"), bash("head -n 1 ../run/1.log"), bash("echo no >&2; exit 7")),
    );
    expect(long).toMatch(/^\[This is only the end.*run\/1\.log\]\n\d{5}\n[\s\S]*100000\n$/);
    expect(long.length).toBeLessThan(52_000);
    expect([head, failed]).toEqual(["1\n", "ERROR no\n\nThe command exited with 7."]);
  });

  test("output comes whole and in order, however a command opens it", async () => {
    const outputs = outputsOf(
      await run(
        bash("echo first; echo second | tee /dev/stderr; echo third >/dev/stdout; echo last >&2"),
        bash("sleep 300 & seq 9000"),
        bash("while :; do echo on; sleep 0.01; done & echo started"),
        bash("echo $LANG"),
      ),
    );
    expect(outputs).toEqual([
      "first\nsecond\nsecond\nthird\nlast\n",
      Array.from({ length: 9000 }, (_, at) => `${at + 1}\n`).join(""),
      expect.stringContaining("started\n"),
      "C.UTF-8\n",
    ]);
  });

  test("a timeout ends one command, and teardown whatever is left", async () => {
    const result = await run(
      bash("setsid sleep 300 & echo $!; env -i sleep 300 & echo $!"),
      bash("sleep 300 & echo $!; wait", { timeout: 1.5 }),
      bash("echo still here"),
    );
    const [background, timedOut, after] = outputsOf(result);
    expect(timedOut).toContain("Killed: it ran for over 1.5 seconds");
    expect(after).toBe("still here\n");
    const pids = `${background}${timedOut}`.match(/\d+$/gm);
    expect(pids).toHaveLength(3);
    await expect.poll(() => pids.filter(isAlive)).toEqual([]);
    expect([result.removed, existsSync(result.dir)]).toEqual([true, false]);
  });

  test("teardown ends a daemon that has left everything behind, and not another leaf's", async () => {
    const daemon = bash('cd / && env -i "$(command -v setsid)" /bin/sleep 300 & echo $!');
    const neighbour = new Workspace(on(), { stop: new AbortController() });
    await neighbour.create([]);
    const theirs = (await neighbour.run(daemon.input.command)).output.trim();

    const result = await run(daemon, bash("sleep 0.1"));
    await expect.poll(() => isAlive(outputsOf(result)[0].trim())).toBe(false);
    expect([result.removed, isAlive(theirs)]).toEqual([true, true]);
    await removeWorkspace({ ...on(), dir: neighbour.dir });
    await expect.poll(() => isAlive(theirs)).toBe(false);
  });

  test("the pool's secrets reach neither the model, the transcript nor the result", async () => {
    const result = await run(
      bash("echo $PROMOTE_SECRET_TOKEN | tee t; base64 t"),
      call("read", { path: "t" }),
    );
    expect(outputsOf(result)).toEqual([
      expect.stringMatching(/^\[masked\]\n\[masked\]/),
      "[masked]\n",
    ]);
    expect(JSON.stringify([result, local.model.requests])).not.toContain("pool-token");
  });
});

test("the calls of one turn run in their order if any can change something", async () => {
  const tools = [
    bash("sleep 0.3; echo first >log"),
    bash("echo second >>log"),
    call("read", { path: "log" }),
  ];
  local.model.script = ({ turn, results }) => (turn === 0 ? { tools } : results.at(-1).text);
  expect((await local.run({ prompt: "Go." })).text).toBe("first\nsecond\n");
});

test("however many calls a turn has, only a few are in the sandbox at once", async () => {
  const seen = { now: 0, most: 0 };
  const on = () => {
    const sandbox = local.sandboxes();
    async function counted(...args) {
      seen.most = Math.max(seen.most, ++seen.now);
      return sandbox.shell.call(...args).finally(() => seen.now--);
    }
    return { ...sandbox, shell: { call: counted } };
  };
  const tools = Array.from({ length: 60 }, () => call("read", { path: "absent" }));
  local.model.script = ({ turn, results }) => (turn === 0 ? { tools } : String(results.length));
  expect([(await local.run({ prompt: "Go." }, { on })).text, seen.most]).toEqual(["60", 8]);
});
