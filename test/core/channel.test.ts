import { existsSync } from "node:fs";
import { join } from "node:path";
import { Duplex } from "node:stream";
import * as fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { MiB } from "../../core/bundle/limits.ts";
import { Channel } from "../../core/sandbox/channel.ts";
import { tempDir } from "../support/files.ts";
import { localShell, SHELLS } from "../support/shell.ts";

describe.each(SHELLS)("a channel over %s", (_, path) => {
  function open() {
    const channel = new Channel(localShell(path));
    onTestFinished(() => channel.close());
    return channel;
  }

  test("passes any argument as text", async () => {
    const channel = open();
    const nasty = fc.constantFrom("'", '"', "$(id)", "`id`", "\n", "\\", ";", "*", "$$", "é", " ");
    const word = fc.array(fc.oneof(nasty, fc.string())).map((pieces) => pieces.join(""));
    await fc.assert(
      fc.property(
        word,
        async (text) => String((await channel.call(["printf", "%s", text])).output) === text,
      ),
    );
  });

  test("carries any bytes both ways, for concurrent callers", async () => {
    const channel = open();
    const bytes = fc.uint8Array({ maxLength: 100_000, size: "max" });
    const inputs = [
      Buffer.alloc(0),
      ...(await fc.sample(bytes, 10)).map((array) => Buffer.from(array)),
    ];
    const results = await Promise.all(
      inputs.map((input) => channel.call(["cat"], { input: [input] })),
    );
    expect(results.map(({ output }, i) => output.equals(inputs[i]))).toEqual(
      inputs.map(() => true),
    );
  });

  test("never runs input that the command did not read", async () => {
    const channel = open();
    const proof = join(tempDir(), "ran");
    const input = [Buffer.from(`\ntouch ${proof}\n`.repeat(20_000))];
    expect(await channel.call(["exit", "7"], { input })).toMatchObject({ exitCode: 7 });
    expect(String((await channel.call(["echo", "alive"])).output)).toBe("alive\n");
    expect(existsSync(proof)).toBe(false);
  });

  test("keeps what a command prints before it reads its input", async () => {
    const channel = open();
    await channel.call(["true"]);
    const result = channel.call(["eval", "echo early; cat"], { input: [Buffer.from("late")] });
    // Once the request is out this blocks, so that the marker and the output come in one chunk.
    setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100));
    expect(String((await result).output)).toBe("early\nlate");
  });

  test("closes when a command hangs, floods it or ends the shell", async () => {
    await expect(open().call(["sleep", "2"], { timeoutMs: 50 })).rejects.toMatchObject({
      code: "PodTimeout",
    });
    await expect(open().call(["yes"], { maxOutputBytes: 1000 })).rejects.toThrow(
      "more than 1000 bytes",
    );
    await expect(open().call(["eval", "kill -9 $$"])).rejects.toMatchObject({ code: "ExecFailed" });
  });
});

test("a call times out when its input stops moving, however long it has taken", async () => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const waiting: (() => void)[] = [];
  const shell = new Duplex({
    read() {},
    write(chunk, _, done) {
      if (chunk.length >= MiB) return void waiting.push(done);
      const [askForInput] = /[0-9a-f-]{36}000/.exec(String(chunk)) ?? [];
      if (askForInput) this.push(askForInput);
      done();
    },
  });
  const channel = new Channel(shell);
  const input = Array(8).fill(Buffer.alloc(2 * MiB));
  const failure = channel.call(["cat"], { input, timeoutMs: 30_000 }).catch((error) => error);

  for (let write = 0; write < 4; write++) {
    await vi.advanceTimersByTimeAsync(20_000);
    expect(channel.closed).toBe(false);
    expect(waiting).toHaveLength(1);
    waiting.pop()?.();
  }
  await vi.advanceTimersByTimeAsync(31_000);
  expect(await failure).toMatchObject({ code: "PodTimeout" });
});
