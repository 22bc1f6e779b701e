import { beforeAll, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { ModelGateway } from "../../harness-lib/gateway/gateway.ts";
import {
  ConfigResolver,
  PiRuntime,
  Pods,
  planLeaf,
  runLeaf,
  SandboxPool,
} from "../../harness-lib/index.ts";
import { ClaudeRuntime } from "../../harness-lib/runtimes/claude/runtime.ts";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import { apiBehindPath } from "../support/cluster.ts";
import { bundleEmbeddingExample } from "../support/embedding.ts";
import { MODEL_KEY, useHarness } from "../support/harness.ts";
import { serveRepository } from "../support/repository.ts";
import { call, obey, orders, outputsOf } from "../support/scripts.ts";
import { flow, withWorkflows } from "../support/workflows.ts";

const release = useHarness("claude", {
  // No drain that is quicker than the kill.
  harness: { leaseSeconds: 10, drainSeconds: 60 },
  sandbox: { replicas: 1 },
});
const bash = (command: string) => call("Bash", { command });
const WAIT_FOR_GO = "echo x >>/tmp/count; until [ -e /tmp/go ]; do sleep 0.1; done; cat /tmp/count";
let laptop: ReturnType<typeof withWorkflows>;
let configRef: string;
let pod: string;

beforeAll(async () => {
  laptop = withWorkflows(release.laptop({ ".claude/commands/greet.md": "Greet $ARGUMENTS" }));
  ({ digest: configRef } = await laptop.json("push", "--runtime", "claude"));
  [pod] = await release.pods();
});
beforeEach(() => {
  release.model.script = obey;
  release.model.requests.length = 0;
});

const inLongCall = () => expect.poll(() => release.sh(pod, "ls /tmp")).toContain("count");

/** No process of a leaf, and none of its files. */
const expectNothingLeft = () =>
  expect
    .poll(() =>
      release.sh(pod, "pgrep -x 'claude|bash|dd'; ls /tmp /workspace/leaves/*/run 2>&-; :"),
    )
    .toMatch(/^(\/tmp:)?$/);

/** Starts a leaf, and waits until it is in a call that does not end. */
async function startLeaf() {
  const sessionId = crypto.randomUUID();
  const prompt = orders(bash(`setsid bash -c 'sleep 1000; :' >&- 2>&- & ${WAIT_FOR_GO}`));
  await release.client.submit({ sessionId, kind: "prompt", configRef, prompt });
  // Otherwise a test that fails would keep the only pod from the next.
  onTestFinished(async () => void (await release.client.cancel(sessionId)));
  await inLongCall();
  return sessionId;
}

test("a workflow runs on it, with entries, a schema and a patch", async () => {
  const { repoUrl } = await serveRepository({ "a.txt": "a\n" }, hostForPods());
  release.model.script = (request) =>
    request.prompt.includes("Greet Ada") ? '{"greeted": "Ada"}' : obey(request);
  const edit = JSON.stringify(orders(bash("echo b >>a.txt")));
  laptop.write({
    "flow.mjs": flow(`
      const schema = { type: "object", required: ["greeted"] };
      await agent(${edit}, { repoUrl: "${repoUrl}" });
      return agent("Ada", { entry: "greet", schema });`),
  });
  const run = await laptop.launch("flow.mjs", "--harness", "leaf", "--bundle", "billing").done;
  expect(run, run.stderr).toMatchObject({ code: 0, result: { greeted: "Ada" } });
  expect(run.costUsd).toBeCloseTo(3 * 0.00045, 6);
  expect(release.model.requests[0].tools).toContain("Bash");
  expect(release.model.requests[0].tools).not.toContain("Agent");
});

test("no model key is in the pod, and a cancelled leaf leaves nothing there", async () => {
  const sessionId = await startLeaf();
  expect(release.model.requests[0].headers["x-api-key"]).toBe(MODEL_KEY);
  // The brackets keep this command's own arguments from matching.
  const everything = await release.sh(
    pod,
    "{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find /workspace/leaves /tmp -type f -exec cat {} +; } 2>&- | grep -aoE 'ANTHROPIC_BASE[_]URL|promote[-]leaf-|made[-]up-model-key' | sort -u",
  );
  expect(everything).toBe("ANTHROPIC_BASE_URL");

  await laptop.json("leaves", "cancel", sessionId);
  expect(await release.client.wait(sessionId)).toMatchObject({ reason: "cancelled" });
  await expectNothingLeft();
  expect((await laptop.promote("leaves", "logs", sessionId)).stdout).toContain("/tmp/count");
});

test("a leaf outlives a reset connection and an absent API server, and its token ends with it", async () => {
  const { api, path } = await apiBehindPath(release.name);
  const pods = new Pods(api, "promote.dev/pool");
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  await pods.watch.open(stop.signal);
  const store = await release.store();
  const [revision] = (await release.bundle("billing")).status.revisions;
  const host = hostForPods();
  const { models } = await PiRuntime.create({
    baseUrl: release.model.url,
    default: "claude-sonnet-5-6",
  });
  const gateway = await ModelGateway.start(models, {
    port: 0,
    address: host.name,
    host: host.listen,
  });
  onTestFinished(() => gateway.close());
  const grants = vi.spyOn(gateway, "grant");

  const prompt = orders(bash(WAIT_FOR_GO), bash("echo second"));
  const envelope = { sessionId: "steady", kind: "prompt", configRef, prompt };
  const config = await new ConfigResolver(store).resolve(revision);
  const plan = await planLeaf(envelope, config, new ClaudeRuntime(gateway));
  const pool = new SandboxPool(pods, store);
  const lease = await pool.lease({ pool: "default", revision, signal: stop.signal });
  onTestFinished(() => lease.release());
  const events = [];
  const outcome = runLeaf(plan, { sandbox: lease, onEvent: (event) => events.push(event) });
  await inLongCall();

  const { token, variables } = grants.mock.results[0].value;
  const body = '{"model": "claude-sonnet-5-6", "messages": [{"role": "user", "content": "Hi."}]}';
  const callFromPod = () =>
    release.sh(
      pod,
      `curl -so /dev/null -w '%{http_code}' -H 'x-api-key: ${token}' -d '${body}' ${variables.ANTHROPIC_BASE_URL}/v1/messages`,
    );
  path.reset();
  expect(await callFromPod()).toBe("200");

  // Claude Code goes on, and gives its answer, while nobody can read it.
  path.cut();
  await release.sh(pod, "touch /tmp/go");
  await expect.poll(() => release.model.requests.at(-1).results).toHaveLength(2);
  path.mend();
  expect(outputsOf(await outcome)).toEqual(["x", "second"]);
  const types = events.map(({ type }) => type).join();
  expect(types).toBe("tool_call,tool_result,tool_call,tool_result,text");
  expect(await callFromPod()).toBe("401");
});

test("a LeafRunner refuses the bundle, and says why", async () => {
  await release.kubectl("cp", await bundleEmbeddingExample(), "promote-harness-0:/tmp/embedded");
  const run = `ANTHROPIC_API_KEY=${MODEL_KEY} ANTHROPIC_BASE_URL=${release.modelUrl} node /tmp/embedded/leaf.mjs`;
  const said = await release.sh("promote-harness-0", `${run} 2>&1 | grep -aF ${configRef}`);
  expect(said).toContain(`${configRef} runs on Claude Code, and a LeafRunner has only Pi.`);
});

test("a leaf whose harness is killed in a long call is stopped, and is not run again", async () => {
  const sessionId = await startLeaf();
  await release.kubectl("delete", "pod", "promote-harness-0", "--grace-period=1");
  expect(await release.client.wait(sessionId)).toMatchObject({ reason: "interrupted" });
  await expectNothingLeft();
  expect(release.model.requests).toHaveLength(1);
});

test("a revocation stops a running leaf", async () => {
  const sessionId = await startLeaf();
  await laptop.json("revoke", configRef);
  expect(await release.client.wait(sessionId)).toMatchObject({ reason: "config_revoked" });
  await expectNothingLeft();
});
