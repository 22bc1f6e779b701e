import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { MiB } from "../core/bundle/limits.ts";
import { formatBytes } from "../core/format-bytes.ts";
import { ANNOTATIONS } from "../core/resource/names.ts";
import { getBundle } from "../core/resource/read.ts";
import { conditionOf } from "../core/resource/schema.ts";
import { CACHE_ROOT } from "../core/sandbox/paths.ts";
import { Input } from "./input.ts";
import { timed, until } from "./measure.ts";
import { NODE, PROMOTE, Rig } from "./rig.ts";

// Takes the chart's defaults to their limits, and prints what Redis, the operator and the pods hold.
const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    saves: { type: "string", default: "500" },
    "quiet-minutes": { type: "string", default: "10" },
  },
});
const rig = new Rig();

const scenarios: Record<string, (() => Promise<void>) | undefined> = {
  /** The largest bundle as one skill, which is the worst case, and edits that fill its history. */
  async large() {
    await rig.install({ operator: { replicas: 1 }, harness: { replicas: 0 } });
    const input = Input.oneSkill(Array(5).fill(50 * MiB), join(rig.dir, "large"));
    for (const step of ["first push", "edit 1", "edit 2", "edit 3"]) {
      const ms = await timed(() => rig.push(input, "default"));
      await report(`${step}, ${Math.round(ms)} ms`, "default");
      input.editOne();
    }
    console.log("Waiting for an interval to pass.");
    await sleep(330_000);
    await report("after an interval", "default");
  },

  async beside() {
    await rig.install({ operator: { replicas: 1 }, harness: { replicas: 0 } });
    await save(Input.oneSkill([55e6], join(rig.dir, "beside")), "default", 40);
    await report("40 edits beside 55 MB", "default");
  },

  async saves() {
    const pools = { few: {}, many: {}, default: { replicas: 0 } };
    await rig.install({ operator: { replicas: 1 }, harness: { replicas: 0 }, pools });
    await save(Input.generate(1, 8.6e6, join(rig.dir, "few")), "few", 5);
    await save(Input.generate(2, 8.6e6, join(rig.dir, "many")), "many", Number(values.saves));
    console.log(`Waiting for ${values["quiet-minutes"]} quiet minutes.`);
    await sleep(Number(values["quiet-minutes"]) * 60_000);
    await report("5 saves", "few");
    await report(`${values.saves} saves`, "many");
  },
};

/** Saves under `push --watch`, each time once the save before is Ready. The bundle has its pool's name. */
async function save(input: Input, pool: string, times: number): Promise<void> {
  const args = ["push", "--watch", "--json", "-n", rig.namespace, "--name", pool, "--pool", pool];
  const watch = spawn(NODE, [PROMOTE, ...args], {
    ...rig.userOf(input),
    stdio: ["ignore", "pipe", "ignore"],
  });
  let saves = 0;
  try {
    for await (const line of createInterface({ input: watch.stdout })) {
      if (!JSON.parse(line).ready) console.log(`Save ${saves}: ${line}`);
      else if (saves++ === times) return;
      else input.editOne();
    }
    throw new Error("The watch ended.");
  } finally {
    watch.kill();
  }
}

async function redisFigure(name: string): Promise<number> {
  const info = await rig.kubectl("exec", "promote-redis-0", "--", "redis-cli", "info");
  return Number(new RegExp(`^${name}:(\\d+)`, "m").exec(info)?.[1]);
}

/** Asks for the round of checks that each interval brings. */
async function runRound(name: string): Promise<void> {
  const token = `at-${Date.now()}`;
  await rig.kubectl("annotate", "--overwrite", "pb", name, `${ANNOTATIONS.reconcileAt}=${token}`);
  const handled = async () => (await getBundle(rig.api, name)).status?.lastHandledReconcileAt;
  await until(async () => (await handled()) === token, 50);
}

async function report(when: string, pool: string): Promise<void> {
  const sentBefore = await redisFigure("total_net_output_bytes");
  const roundMs = await timed(() => runRound(pool));
  const sent = (await redisFigure("total_net_output_bytes")) - sentBefore;
  const { status } = await getBundle(rig.api, pool);
  const ready = conditionOf(status, "Ready");
  const cacheOf = async (pod: string) => {
    const du = await rig.kubectl("exec", pod, "-c", "cache", "--", "du", "-sk", CACHE_ROOT);
    return formatBytes(Number.parseInt(du, 10) * 1024);
  };
  const restarts = await rig.kubectl("get", "pods", "-o", "jsonpath={..restartCount}");
  console.log(when, {
    ready: `${ready?.status} on ${status?.pods?.summary} since ${ready?.lastTransitionTime}`,
    revisions: status?.revisions?.length,
    caches: await Promise.all((await rig.pods(pool)).map(cacheOf)),
    round: `${formatBytes(sent)} read in ${Math.round(roundMs)} ms`,
    redis: formatBytes(await redisFigure("used_memory")),
    redisPeak: formatBytes(await redisFigure("used_memory_peak")),
    operatorPeakMiB: (await rig.operatorUsage()).peakMiB,
    restarts: restarts.split(" ").reduce((sum, count) => sum + Number(count), 0),
  });
}

const scenario = scenarios[positionals[0] ?? ""];
if (!scenario) throw new Error(`Name one of: ${Object.keys(scenarios).join(", ")}.`);
try {
  await scenario();
} finally {
  await rig.remove();
}
