import { expect, test } from "vitest";
import { FilesTurn } from "../../harness-lib/files/turn.ts";
import { planLeaf, runLeaf } from "../../harness-lib/index.ts";
import { Secrets } from "../../harness-lib/workspace/mask.ts";
import { localSandboxes } from "../support/local-leaf.ts";

test("of many leaves that end at once, only three are read into memory at a time", async () => {
  const counts = { answered: 0, read: 0 };
  const released = Promise.withResolvers<unknown[]>();
  const turn = async (leaf) => {
    leaf.keepConversation(() => {
      counts.read += 1;
      return released.promise;
    });
    counts.answered += 1;
    return "Done.";
  };
  const runtime = { name: "stand-in", features: [], secrets: new Secrets(), plan: () => turn };
  const envelope = { sessionId: "leaf-1", kind: "prompt", prompt: "Go." };
  const plan = await planLeaf(envelope, undefined, runtime);
  const outcomes = Array.from({ length: 6 }, () =>
    runLeaf(plan, { sandbox: localSandboxes()(), keep: true }),
  );
  await expect.poll(() => counts).toEqual({ answered: 6, read: 3 });
  released.resolve([]);
  for (const { kept } of await Promise.all(outcomes)) expect(kept).toBeTypeOf("string");
});

test("two leaves hold large outputs at a time, and one with small outputs waits for neither", async () => {
  const granted = [];
  let asked = 0;
  async function start(bytes: number) {
    const turn = async ({ workspace }) => {
      await workspace.run(`head -c ${bytes} /dev/zero >out`);
      return "Done.";
    };
    const runtime = { name: "stand-in", features: [], secrets: new Secrets(), plan: () => turn };
    const envelope = { sessionId: "leaf-1", kind: "prompt", prompt: "Go.", outputs: ["out"] };
    const own = new FilesTurn();
    const take = async (signal) => {
      asked += 1;
      await own.take(signal);
      granted.push(own);
    };
    const plan = await planLeaf(envelope, undefined, runtime);
    const { outputs } = await runLeaf(plan, { sandbox: localSandboxes()(), filesTurn: { take } });
    return outputs[0].data.length;
  }
  const large = Promise.allSettled([3e6, 3e6, 3e6].map(start));
  await expect.poll(() => asked).toBe(3);
  expect(await start(1000)).toBe(1000);
  expect([asked, granted.length]).toEqual([3, 2]);
  granted[0][Symbol.dispose]();
  expect((await large).map(({ value }) => value)).toEqual([3e6, 3e6, 3e6]);
});
