import { expect, test } from "vitest";
import { Admission } from "../../harness-lib/leaf/admit.ts";
import { executeLeaf } from "../../harness-lib/leaf/execute.ts";
import { fakeRuntime } from "../support/fake-runtime.ts";
import { localSandboxes } from "../support/local-leaf.ts";

const sandboxes = localSandboxes();

/** Runs a leaf on pods that each break at the first call of the function of leaf.sh named for it. */
async function executeOn(...breaksAt: string[]) {
  const released = [];
  let leased = 0;
  const lease = async () => {
    const number = leased++;
    const { shell, dir } = sandboxes();
    const call = (argv, options) =>
      argv[0] === breaksAt[number] ? Promise.reject(new Error("Gone.")) : shell.call(argv, options);
    const release = async () => void released.push(number);
    return { dir, shell: { call }, ref: {}, signal: new AbortController().signal, release };
  };
  const services = {
    admission: new Admission({ path: () => "" }, {}),
    runtimes: { pi: fakeRuntime() },
    sandboxes: { lease },
  };
  const leaf = { envelope: { prompt: "$ printf ran" }, pool: "default" };
  const { text, reason } = await executeLeaf(services, leaf, {
    signal: new AbortController().signal,
  });
  return { text, reason, released };
}

test("a leaf that loses its pod before it has run anything gets another, up to three", async () => {
  expect(await executeOn("leaf_create")).toEqual({ text: "ran", released: [0, 1] });
  expect(await executeOn("leaf_create", "leaf_create", "leaf_create")).toEqual({
    text: "",
    reason: "sandbox_lost",
    released: [0, 1, 2],
  });
});

test("a leaf that may have run something is never started again", async () => {
  expect(await executeOn("leaf_run")).toEqual({ text: "", reason: "sandbox_lost", released: [0] });
});
