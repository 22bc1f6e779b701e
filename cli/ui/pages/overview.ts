import { listBundles } from "../../../core/resource/read.ts";
import { currentReady } from "../../../core/resource/schema.ts";
import type { Cluster } from "../cluster.ts";
import { type Content, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { href } from "../links.ts";
import { grouped, heading, problem, section, tiles } from "../parts.ts";
import { bundlesTable } from "./bundles.ts";
import { leavesTable } from "./leaves.ts";
import { poolsTable, readPools } from "./pools.ts";
import { runsTable } from "./runs.ts";
import { schedulesTable } from "./schedules.ts";
import { chart, readUsage, spentToday } from "./usage.ts";

const ROWS = 5;
const DAYS = 14;

export async function overviewPage(cluster: Cluster): Promise<Page> {
  // One cause, such as a missing role, fails several parts, and is told once.
  const problems = new Map<string, Content>();
  const orNothing = (error: unknown) => void problems.set(String(error), problem(error));
  const [bundles, pools, load, usage, leaves, list, schedules = []] = await Promise.all([
    listBundles(cluster.api),
    readPools(cluster),
    cluster.harness((client) => client.queue()).catch(orNothing),
    readUsage(cluster, DAYS, "bundle").catch(orNothing),
    cluster.harness((client) => client.list({ limit: ROWS })).catch(orNothing),
    cluster.runs((runs) => runs.list()).catch(orNothing),
    cluster.harness(({ jobs }) => jobs.listSchedules()).catch(orNothing),
  ]);
  const inState = (status: "running" | "queued") =>
    load
      ? html`<a class="quiet" href="${href("/leaves", { status })}">${grouped(load.reduce((sum, pool) => sum + pool[status], 0))}</a>`
      : "-";
  const ready = bundles.filter((bundle) => currentReady(bundle)?.status === "True").length;
  const more = (path: string, text: string) => html`<a href="${path}">${text}</a>`;
  const runs = list?.runs.slice(0, ROWS) ?? [];
  const failing = schedules.filter(
    (schedule) => schedule.problem || schedule.lastRun?.ending?.status === "failed",
  );
  const content = [
    heading("Overview"),
    [...problems.values()],
    tiles([
      ["Bundles ready", `${ready} of ${bundles.length}`],
      ["Leaves running", inState("running")],
      ["Leaves queued", inState("queued")],
      spentToday(cluster, usage),
    ]),
    failing.length > 0 &&
      section("Failing schedules", schedulesTable(failing), more("/schedules", "All schedules")),
    section("Bundles", bundlesTable(bundles)),
    html`<div class="halves">
      ${section("Pools", poolsTable(pools, load), more("/pools", "Pods and queue"))}
      ${usage && section("Cost by day", chart(usage), more("/usage", "Who spent it"))}
    </div>`,
    runs.length > 0 && section("Latest runs", runsTable(runs), more("/workflows", "All runs")),
    leaves &&
      leaves.length > 0 &&
      section("Latest leaves", leavesTable(leaves), more("/leaves", "All leaves")),
  ];
  return { title: "Overview", content, refreshSeconds: 3 };
}
