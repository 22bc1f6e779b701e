import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ScriptedModel } from "../../scripts/scripted-model/index.ts";
import type { Input } from "../input.ts";
import { type Case, timed, until } from "../measure.ts";
import type { Rig } from "../rig.ts";

const LEAVES = 200;
const PODS = 10;
const POOL = "deployment/promote-pool-default";

const SCRIPT = `export default ({ agent, pipeline }) =>
  pipeline(Array.from({ length: ${LEAVES} }, (_, at) => at), (at) => agent(\`Item \${at}.\`));`;

/** The workflow's time is the whole command's. The Job's pods have the pool's image, on their node. */
export async function* fanOutCases(
  rig: Rig,
  input: Input,
  model: ScriptedModel,
): AsyncGenerator<Case> {
  const podsBefore = (await rig.pods()).length;
  const scale = async (pods: number) => {
    await rig.kubectl("scale", POOL, `--replicas=${pods}`);
    await until(async () => (await rig.pods()).length === pods);
  };
  await scale(PODS);
  await rig.push(input, "fan-out");
  const script = join(rig.dir, "fan-out.mjs");
  writeFileSync(script, SCRIPT);
  let shellCalls = 0;
  model.script = ({ turn, results }) => {
    model.requests.length = 0;
    if (turn === 0) return { tools: [{ name: "bash", input: { command: "true" } }] };
    shellCalls += results.filter(({ isError }) => !isError).length;
    return "Done.";
  };

  async function workflow(): Promise<number> {
    const limits = ["--max-agents", String(LEAVES), "--concurrency", String(LEAVES)];
    const target = ["-n", rig.namespace, "--harness", "leaf", "--bundle", "fan-out"];
    shellCalls = 0;
    const ms = await timed(() =>
      rig.promote(input, "workflow", "run", script, ...target, ...limits),
    );
    if (shellCalls !== LEAVES) throw new Error(`Only ${shellCalls} leaves made their call.`);
    return ms;
  }

  try {
    yield {
      name: `${LEAVES} leaves of one shell call on ${PODS} pods`,
      target: 20,
      baseline: { name: `a Job of ${LEAVES} pods, ${PODS} at a time`, run: () => job(rig) },
      ours: workflow,
    };
  } finally {
    await scale(podsBefore);
  }
}

async function job(rig: Rig): Promise<number> {
  const imagePath = "jsonpath={.spec.template.spec.containers[0].image}";
  const image = await rig.kubectl("get", POOL, "-o", imagePath);
  const name = `true-${randomUUID().slice(0, 8)}`;
  const pod = { restartPolicy: "Never", containers: [{ name: "main", image, command: ["true"] }] };
  const spec = { completions: LEAVES, parallelism: PODS, template: { spec: pod } };
  const body = { apiVersion: "batch/v1", kind: "Job", metadata: { name }, spec };
  const ms = await timed(async () => {
    await rig.api.request(rig.api.path("batch/v1", "jobs"), { method: "POST", body });
    await rig.kubectl("wait", "--for=condition=Complete", `job/${name}`, "--timeout=10m");
  });
  // Removing its pods must not slow the other side.
  await rig.kubectl("delete", `job/${name}`, "--cascade=foreground", "--timeout=10m");
  return ms;
}
