import type { V1Pod } from "@kubernetes/client-node";
import { podsOf } from "../../../core/kube/pods.ts";
import type { PoolLoad } from "../../../core/leaf/listing.ts";
import type { LeafSummary } from "../../../core/leaf/result.ts";
import { whyNotReady } from "../../../core/sandbox/pod.ts";
import type { Cluster } from "../cluster.ts";
import { type Content, dotted, type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { href, leafLink } from "../links.ts";
import {
  badge,
  empty,
  grouped,
  heading,
  meter,
  problem,
  relative,
  section,
  table,
} from "../parts.ts";
import { leavesTable } from "./leaves.ts";

const QUEUE_ROWS = 10;

export interface Pool {
  name: string;
  pods: V1Pod[];
  ready: number;
  isElastic: boolean;
}

export async function poolsPage(cluster: Cluster): Promise<Page> {
  let trouble: Content;
  const [pools, work] = await Promise.all([
    readPools(cluster),
    readWork(cluster).catch((error) => {
      trouble = problem(error);
      return undefined;
    }),
  ]);
  const all = html`<a href="${href("/leaves", { status: "queued" })}">All that wait</a>`;
  const content = [
    heading("Pools"),
    trouble,
    poolsTable(pools, work?.load),
    work &&
      section(
        "Latest in the queue",
        work.queued.length > 0 ? leavesTable(work.queued) : empty("No leaf waits."),
        all,
      ),
    pools.map((pool) => section(`Pods of ${pool.name}`, podsTable(pool, work?.running ?? []))),
  ];
  return { title: "Pools", content, refreshSeconds: 3 };
}

/** The chart's pools, and any that pods of one's own make up. */
export async function readPools({ api, installation }: Cluster): Promise<Pool[]> {
  const all = await podsOf(api, installation.poolLabel);
  const poolOf = (pod: V1Pod) => pod.metadata?.labels?.[installation.poolLabel] ?? "";
  return [...new Set([...installation.pools, ...all.map(poolOf)])].sort().map((name) => {
    const pods = all.filter((pod) => poolOf(pod) === name);
    const isElastic = installation.elasticPools?.includes(name) ?? false;
    return { name, pods, isElastic, ready: pods.filter((pod) => !whyNotReady(pod)).length };
  });
}

/** `load` is absent for someone who may not ask the harness. */
export function poolsTable(pools: Pool[], load: PoolLoad[] | undefined): Html {
  if (pools.length === 0) return empty("This installation has no pool.");
  const count = (name: string, status: "running" | "queued") =>
    load ? grouped(load.find(({ pool }) => pool === name)?.[status] ?? 0) : "-";
  const readiness = ({ ready, pods, isElastic }: Pool) =>
    isElastic && pods.length === 0
      ? html`<small>None now; they start on demand</small>`
      : html`<small class="progress">${meter([
          ["good", ready],
          ["bad", pods.length - ready],
        ])}${ready} of ${pods.length} ready</small>`;
  return table(pools, ({ name }) => `pool-${name}`, [
    { name: "Pool", cell: ({ name }) => html`<b>${name}</b>` },
    { name: "Pods", cell: readiness },
    { name: "Running", kind: "number", cell: ({ name }) => count(name, "running") },
    { name: "Queued", kind: "number", cell: ({ name }) => count(name, "queued") },
  ]);
}

function readWork(cluster: Cluster) {
  return cluster.harness(async (client) => {
    const [load, running, queued] = await Promise.all([
      client.queue(),
      client.list({ status: "running", limit: 5000 }),
      client.list({ status: "queued", limit: QUEUE_ROWS }),
    ]);
    return { load, running, queued };
  });
}

function podsTable({ pods }: Pool, running: LeafSummary[]): Html {
  if (pods.length === 0) return empty("No pods.");
  const leavesIn = ({ metadata }: V1Pod) =>
    dotted(
      ...running
        .filter(({ pod }) => pod === metadata?.name)
        .map(({ sessionId }) => leafLink(sessionId)),
    );
  const state = (pod: V1Pod) =>
    html`${badge(whyNotReady(pod) ? "not ready" : "ready")}<small>${whyNotReady(pod)}</small>`;
  return table(pods, ({ metadata }) => `pod-${metadata?.name}`, [
    { name: "Pod", cell: ({ metadata }) => metadata?.name },
    { name: "Status", cell: state },
    { name: "Leaves", cell: leavesIn },
    { name: "Node", kind: "minor", cell: ({ spec }) => spec?.nodeName },
    {
      name: "Created",
      kind: "number minor",
      cell: ({ metadata }) => relative(metadata?.creationTimestamp?.toString()),
    },
  ]);
}
