import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createReadStream, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { openHarness } from "../../core/leaf/open-harness.ts";
import { hostForPods } from "../../scripts/host-for-pods.ts";
import type { ScriptedModel } from "../../scripts/scripted-model/index.ts";
import { Input } from "../input.ts";
import { type Case, run } from "../measure.ts";
import type { Rig } from "../rig.ts";

const GUARD = { PreToolUse: [{ matcher: "Bash", hooks: [{ type: "command", command: "true" }] }] };

/**
 * For both Jobs the image is on the node, and the configuration one hop away. The tuned one unpacks
 * with igzip, and has no volume for the kubelet to wait for, not even its service account's token.
 */
export async function* claudeCases(
  rig: Rig,
  original: Input,
  model: ScriptedModel,
): AsyncGenerator<Case> {
  const input = Input.copyOf(original.config, join(rig.dir, "with-hook"));
  mkdirSync(join(input.project, ".claude"));
  writeFileSync(join(input.project, ".claude/settings.json"), JSON.stringify({ hooks: GUARD }));
  await using archive = await serveArchive(rig, input);
  await rig.push(input, "with-hook");
  const configRef = await rig.kubectl("get", "pb", "with-hook", "-o", "jsonpath={.status.digest}");
  const imagePath = "jsonpath={.spec.template.spec.containers[0].image}";
  const image = await rig.kubectl("get", "deployment", "promote-pool-default", "-o", imagePath);
  const harness = await openHarness(rig.api);

  async function leaf(): Promise<void> {
    const sessionId = randomUUID();
    await harness.submit({ sessionId, kind: "prompt", configRef, prompt: "Go." });
    const { status, message } = await harness.wait(sessionId);
    if (status !== "responded") throw new Error(`The leaf ended as ${status}: ${message}`);
  }

  async function job(isTuned: boolean): Promise<void> {
    const name = `claude-${randomUUID().slice(0, 8)}`;
    const body = jobOf(name, image, archive.url, forPods(model.url), isTuned);
    await rig.api.request(rig.api.path("batch/v1", "jobs"), { method: "POST", body });
    // Starting kubectl any earlier would take a core from the Job.
    await requested.promise;
    await rig.kubectl("wait", `job/${name}`, "--for=condition=Complete", "--timeout=2m");
    await rig.kubectl("delete", "job", name, "--cascade=foreground");
  }

  let requested = Promise.withResolvers<number>();
  async function untilFirstRequest(work: () => Promise<void>): Promise<number> {
    requested = Promise.withResolvers();
    model.script = () => {
      requested.resolve(performance.now());
      return "Done.";
    };
    const start = performance.now();
    setTimeout(requested.reject, 120_000, new Error("The model was not called.")).unref();
    const [, requestedAt] = await Promise.all([work(), requested.promise]);
    return requestedAt - start;
  }

  try {
    // Every pod has served the bundle once.
    for (const _ of await rig.pods()) await untilFirstRequest(leaf);
    for (const isTuned of [false, true]) {
      yield {
        name: "From submission to Claude Code's first model request",
        target: 2,
        baseline: {
          name: isTuned ? "that Job, tuned" : "a Job that unpacks and runs it",
          run: () => untilFirstRequest(() => job(isTuned)),
        },
        ours: () => untilFirstRequest(leaf),
      };
    }
  } finally {
    harness.close();
  }
}

function jobOf(
  name: string,
  image: string,
  archiveUrl: string,
  modelUrl: string,
  isTuned: boolean,
) {
  const variables = {
    HOME: "/tmp",
    CLAUDE_CONFIG_DIR: "/tmp/claude",
    ANTHROPIC_BASE_URL: modelUrl,
    ANTHROPIC_API_KEY: "scripted",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  };
  const unpack = `tar -I ${isTuned ? "igzip" : "gzip"} -x -C /tmp`;
  const script = `curl -sf "$0" | ${unpack} && cd /tmp/project && claude -p Go.`;
  const container = {
    name: "claude",
    image,
    command: ["sh", "-c", script, archiveUrl],
    env: Object.entries(variables).map(([key, value]) => ({ name: key, value })),
  };
  const spec = {
    restartPolicy: "Never",
    automountServiceAccountToken: !isTuned,
    containers: [container],
  };
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { name },
    spec: { backoffLimit: 0, template: { spec } },
  };
}

async function serveArchive(rig: Rig, input: Input) {
  const file = join(rig.dir, "configuration.tar.gz");
  await run("tar", ["-czf", file, "-C", dirname(input.config), "claude", "project"]);
  const { listen } = hostForPods();
  const server = createServer((_, response) => createReadStream(file).pipe(response));
  await once(server.listen(0, listen), "listening");
  const url = forPods(`http://${listen}:${(server.address() as AddressInfo).port}`);
  return { url, [Symbol.asyncDispose]: () => server[Symbol.asyncDispose]() };
}

function forPods(url: string): string {
  const { listen, name } = hostForPods();
  return url.replace(listen, name);
}
