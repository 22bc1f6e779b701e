import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { Readable } from "node:stream";
import type { HarnessClient } from "../../core/leaf/client.ts";
import { openHarness } from "../../core/leaf/open-harness.ts";
import type { ScriptedModel } from "../../scripts/scripted-model/index.ts";
import { type Input, write } from "../input.ts";
import { type Case, run, timed } from "../measure.ts";
import { NODE, PROMOTE, type Rig } from "../rig.ts";

const FAN_OUT = `export default ({ agent, parallel, args }) =>
  parallel(Array.from({ length: args.count }, (_, at) => () => agent(\`Ticket \${at}\`)));`;
const LEAF = "busy-leaf";
const WIDE = ["--concurrency", "40", "--label", "team=bench"];

/** What the cases read. */
interface Work {
  runId: string;
  digest: string;
}

/**
 * The commands, routes and pages that read or add to a namespace's work, to show how their time grows
 * with it. There is a detached run of `count` leaves, and one leaf with a tenth as many tool calls
 * and an output of 4 kB for each of the `count`.
 */
export async function* recordCases(
  rig: Rig,
  input: Input,
  model: ScriptedModel,
  count: number,
): AsyncGenerator<Case> {
  const promote = (...args: string[]) => rig.promote(input, ...args, "-n", rig.namespace);
  const call = (command: string) => ({ name: "bash", input: { command } });
  const tools = [
    ...Array.from({ length: count / 10 }, () => call("seq 500")),
    call(`head -c ${count * 4000} /dev/urandom >report.bin`),
  ];
  model.script = ({ prompt, turn }) => (prompt === "Work." && turn === 0 ? { tools } : "Done.");
  await run("git", ["init", "--quiet", input.project]);
  write(join(input.project, "fan-out.mjs"), FAN_OUT);
  await rig.push(input, "bench");
  const digest = await rig.kubectl("get", "pb", "bench", "-o", "jsonpath={.status.digest}");
  const size = ["--args", JSON.stringify({ count }), "--max-agents", String(count)];
  const runId = await promote("workflow", "run", "fan-out.mjs", "--detach", ...size, ...WIDE);
  await promote("workflow", "attach", runId);
  await promote("run", "--prompt", "Work.", "--session-id", LEAF, "--output", "report.bin");
  model.requests.length = 0;

  const harness = await openHarness(rig.api);
  try {
    yield* routeCases(harness, { runId, digest });
  } finally {
    harness.close();
  }
  yield* pageCases(rig, input, runId);
  yield* commandCases(rig, input, runId);
}

function* routeCases(harness: HarnessClient, { runId, digest }: Work): Generator<Case> {
  const since = new Date().toISOString().slice(0, 10);
  const routes: Record<string, () => Promise<unknown>> = {
    "POST /runs": () =>
      harness.submit({ sessionId: randomUUID(), kind: "prompt", configRef: digest, prompt: "Go." }),
    "GET /runs": () => harness.list(),
    "GET /runs?run": () => harness.list({ run: runId }),
    "GET /runs/status": () => harness.status(LEAF),
    "GET /runs/details": () => harness.details(LEAF),
    "GET /runs/events": () => Readable.from(harness.events(LEAF)).toArray(),
    "GET /runs/outputs": () => harness.outputs(LEAF),
    "DELETE /runs": () => harness.cancel(LEAF),
    "GET /queue": () => harness.queue(),
    "GET /usage": () => harness.usage({ by: "label", since }),
    "GET /cases": () => harness.evalCases(digest),
    "POST /probes": () =>
      harness.probe({ pool: "default", path: "", programs: ["git"], variables: [] }),
    "PUT and DELETE /pins": async () => (await harness.pin(digest))(),
    "GET /workflows": () => harness.jobs.list(),
    "GET /workflows/request": () => harness.jobs.requestOf(runId),
    "GET /workflows/journal": () => harness.jobs.journal(runId),
    "GET /schedules": () => harness.jobs.listSchedules(),
  };
  for (const [name, ask] of Object.entries(routes))
    yield { name: `\`${name}\``, ours: () => timed(ask) };
}

async function* pageCases(rig: Rig, input: Input, runId: string): AsyncGenerator<Case> {
  const server = spawn(NODE, [PROMOTE, "ui", "-n", rig.namespace], rig.userOf(input));
  try {
    const home = new URL(String(await once(server.stdout, "data")));
    const headers = { authorization: `Bearer ${home.searchParams.get("token")}` };
    const load = async (path: string) => {
      const response = await fetch(new URL(path, home), { headers });
      await response.text();
      if (!response.ok) throw new Error(`The page ${path} answered ${response.status}.`);
    };
    const lists = ["/", "/bundles", "/pools", "/leaves", "/workflows", "/schedules", "/usage"];
    for (const path of [...lists, `/leaf?id=${LEAF}`, `/workflows/${runId}`]) {
      const name = `The page \`${path.replace(runId, "RUN")}\``;
      yield { name, ours: () => timed(() => load(path)) };
    }
  } finally {
    server.kill();
  }
}

function* commandCases(rig: Rig, input: Input, runId: string): Generator<Case> {
  const values: Record<string, () => string> = {
    ID: () => LEAF,
    RUN: () => runId,
    DIR: () => join(rig.dir, randomUUID()),
    CRON: () => "0 3 1 1 *",
  };
  const inCluster = [
    "run --prompt Go --detach",
    "run --prompt Go --continue ID",
    "leaves list",
    "leaves list --run RUN",
    "leaves show ID",
    "leaves logs ID",
    "leaves attach ID",
    "leaves cp ID DIR",
    "leaves cancel ID",
    "usage --by label",
    "workflow list",
    "workflow show RUN",
    "workflow attach RUN",
    "schedule create yearly --cron CRON --workflow fan-out.mjs --replace",
    "schedule list",
  ];
  for (const line of [...inCluster, "coord status", "completion bash"]) {
    const namespace = inCluster.includes(line) ? ["-n", rig.namespace] : [];
    const args = () => [...line.split(" ").map((word) => values[word]?.() ?? word), ...namespace];
    yield { name: `\`${line}\``, ours: () => timed(() => rig.promote(input, ...args())) };
  }
}
