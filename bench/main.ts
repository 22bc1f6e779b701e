import { writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { hostForPods } from "../scripts/host-for-pods.ts";
import { startScriptedModel } from "../scripts/scripted-model/index.ts";
import { claudeCases } from "./cases/claude.ts";
import { commandCases, memoryCases } from "./cases/commands.ts";
import { ELASTIC_POOLS, elasticCases } from "./cases/elastic.ts";
import { evalCases } from "./cases/evals.ts";
import { fanOutCases } from "./cases/fan-out.ts";
import { leafCases } from "./cases/leaves.ts";
import { lineCases } from "./cases/line.ts";
import { localCases } from "./cases/local.ts";
import { busyBoxCases, pushCases, sizeCases } from "./cases/push.ts";
import { recordCases } from "./cases/records.ts";
import { REPOSITORY_POOL, repositoryCases } from "./cases/repositories.ts";
import { chartOf } from "./chart.ts";
import { Input } from "./input.ts";
import { type Case, formatResult, measure, type Result, run } from "./measure.ts";
import { NODE, Rig } from "./rig.ts";

// docs/performance.md explains the options and the cases.
const { values: options } = parseArgs({
  options: {
    groups: {
      type: "string",
      default: "local,push,sizes,leaves,fan-out,repositories,claude,evals,elastic,busybox",
    },
    only: { type: "string", default: "" },
    seed: { type: "string", default: "1" },
    bytes: { type: "string", default: "8600000" },
    config: { type: "string" },
    pods: { type: "string", default: "20" },
    leaves: { type: "string", default: "2000" },
    runs: { type: "string", default: "5" },
    chart: { type: "string" },
  },
});
const pods = Number(options.pods);
const groups = options.groups.split(",");
const rig = new Rig();
const root = join(rig.dir, "input");
const input = options.config
  ? Input.copyOf(options.config, root)
  : Input.generate(Number(options.seed), Number(options.bytes), root);
const host = hostForPods();
const model = await startScriptedModel(() => "Done.", { host: host.listen });

const GROUPS: Record<string, () => AsyncGenerator<Case>> = {
  local: () => localCases(rig, input),
  push: () => pushCases(rig, input),
  leaves: () => leafCases(rig, input, model),
  "fan-out": () => fanOutCases(rig, input, model),
  line: () => lineCases(rig, input, model),
  repositories: () => repositoryCases(rig, input, model, Number(options.seed)),
  claude: () => claudeCases(rig, input, model),
  elastic: () => elasticCases(rig, input, model),
  evals: () => evalCases(rig, model),
  commands: () => commandCases(rig, Number(options.seed), model),
  "cli-memory": () => memoryCases(rig),
  sizes: () => sizeCases(rig, Number(options.seed)),
  records: () => recordCases(rig, input, model, Number(options.leaves)),
  async *busybox() {
    await rig.addBusyBoxPool("busybox", pods);
    yield* busyBoxCases(rig, input);
  },
};

try {
  const hasOthersThan = (...names: string[]) => groups.some((group) => !names.includes(group));
  await rig.install({
    networkPolicies: false,
    operator: { replicas: 1 },
    harness: { replicas: Number(hasOthersThan("local", "busybox", "push", "sizes", "cli-memory")) },
    sandbox: {
      replicas: hasOthersThan("local", "busybox", "cli-memory", "repositories") ? pods : 0,
    },
    runs: groups.includes("records") ? { image: await run("scripts/cluster", ["cli-image"]) } : {},
    pools: {
      ...(groups.includes("elastic") && ELASTIC_POOLS),
      ...(groups.includes("repositories") && { [REPOSITORY_POOL]: { replicas: 1 } }),
    },
    model: { baseUrl: model.url.replace(host.listen, host.name), existingSecret: "model" },
  });
  const source = options.config ?? `${options.bytes} bytes from seed ${options.seed}`;
  console.log(
    `${source}, ${pods} pods, ${availableParallelism()} × ${cpus()[0]?.model}, CLI on Node ${await run(NODE, ["--version"])}`,
  );
  console.log(`Milliseconds: median (min–max) of ${options.runs} runs.\n`);
  console.log(
    "| Case | promote | Baseline | | Ratio | Target |\n| --- | ---: | --- | ---: | ---: | --- |",
  );
  const results: Result[] = [];
  for (const group of groups) {
    const cases = GROUPS[group];
    if (!cases) throw new Error(`The groups are: ${Object.keys(GROUPS).join(", ")}.`);
    for await (const each of cases()) {
      if (!new RegExp(options.only, "i").test(each.name)) continue;
      const result = await measure(each, Number(options.runs));
      console.log(formatResult(result));
      results.push(result);
    }
  }
  console.log(`\nThe operator's memory peaked at ${(await rig.operatorUsage()).peakMiB} MiB.`);
  if (options.chart) writeFileSync(options.chart, chartOf(results));
} finally {
  await Promise.all([model.close(), rig.remove()]);
}
