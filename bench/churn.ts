import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { bundlesPath } from "../core/resource/names.ts";
import type { PromotedBundle } from "../core/resource/schema.ts";
import { Input } from "./input.ts";
import { until } from "./measure.ts";
import { Rig } from "./rig.ts";

// Replaces a pod every few seconds, and prints the operator's memory and sockets each minute.
const { values } = parseArgs({
  options: {
    pods: { type: "string", default: "100" },
    bundles: { type: "string", default: "50" },
    minutes: { type: "string", default: "10" },
  },
});
const pods = Number(values.pods);
const rig = new Rig();

async function allWarm(): Promise<boolean> {
  const { items } = await rig.api.request<{ items: PromotedBundle[] }>(bundlesPath(rig.api));
  return items.every(({ status }) => status?.pods?.summary === `${pods}/${pods}`);
}

async function report(when: string): Promise<void> {
  const { residentMiB, peakMiB, sockets } = await rig.operatorUsage();
  console.log(`| ${when} | ${residentMiB} | ${peakMiB} | ${sockets} |`);
}

try {
  await rig.install({
    operator: { replicas: 1 },
    sandbox: { replicas: 0 },
    harness: { replicas: 0 },
  });
  await rig.addBusyBoxPool("churn", pods);
  for (let seed = 1; seed <= Number(values.bundles); seed++) {
    await rig.push(Input.generate(seed, 20_000, `${rig.dir}/${seed}`), `bundle-${seed}`, "churn");
  }
  await until(allWarm, 2000);
  console.log("| When | Resident MiB | Peak MiB | Sockets |\n| --- | ---: | ---: | ---: |");
  await report("start");
  let replaced = 0;
  for (let minute = 1; minute <= Number(values.minutes); minute++) {
    for (const end = Date.now() + 60_000; Date.now() < end; await sleep(4000)) {
      const ready = await rig.pods("churn");
      await rig.api.request(
        rig.api.path("v1", "pods", ready[(replaced++ * 7) % ready.length] ?? ""),
        { method: "DELETE" },
      );
    }
    await report(`minute ${minute}, ${replaced} pods replaced`);
  }
  await until(allWarm, 2000);
  await report("all warm again");
} finally {
  await rig.remove();
}
