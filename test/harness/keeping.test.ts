import { expect, test } from "vitest";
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
