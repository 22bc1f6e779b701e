import { hasKind, PromoteError } from "../../core/error.ts";
import type { RunSource } from "../../workflow/journal/source.ts";
import type { RunState } from "../../workflow/journal/state.ts";
import type { Cluster } from "./cluster.ts";
import { type Frame, layout, type Page } from "./layout.ts";
import type { Query } from "./links.ts";
import { bundlePage } from "./pages/bundle.ts";
import { bundlesPage } from "./pages/bundles.ts";
import { leafPage } from "./pages/leaf.ts";
import { leavesPage } from "./pages/leaves.ts";
import { overviewPage } from "./pages/overview.ts";
import { poolsPage } from "./pages/pools.ts";
import { runsPage } from "./pages/runs.ts";
import { schedulesPage } from "./pages/schedules.ts";
import { usagePage } from "./pages/usage.ts";
import { notice, problem } from "./parts.ts";
import { runPage } from "./run/page.ts";

export interface Sources {
  /** The runs of the project that the command was started in. */
  local: RunSource;
  cluster?: Cluster;
}

export interface Answer {
  status: number;
  headers: Record<string, string>;
  body?: string | Buffer;
}

const CLUSTER_PAGES: Record<string, (cluster: Cluster, query: Query) => Promise<Page>> = {
  "/": overviewPage,
  "/bundles": bundlesPage,
  "/pools": poolsPage,
  "/leaves": leavesPage,
  "/leaf": leafPage,
  "/schedules": schedulesPage,
  "/usage": usagePage,
};

const REUSE_RUN_MS = 700;

/** Says which page an address means. */
export class Site {
  readonly #sources: Sources;
  #lastRun?: { wanted: string; run: RunState; readAt: number };

  constructor(sources: Sources) {
    this.#sources = sources;
  }

  async answer(path: string, query: Query): Promise<Answer> {
    const { cluster } = this.#sources;
    if (path === "/" && !cluster) return { status: 302, headers: { location: "/workflows" } };
    const [, first = "", name] = /^(\/[a-z]*)(?:\/([\w.-]+))?\/?$/.exec(path) ?? [];
    const frame = { cluster: cluster?.api, section: first === "/leaf" ? "/leaves" : first };
    try {
      const page = await this.#page(first, name, query);
      if (page) return htmlAnswer(200, page, frame);
      const content = notice("bad", "There is no such page.");
      return htmlAnswer(404, { title: "Not found", content }, frame);
    } catch (error) {
      const status = statusFor(error);
      const refreshSeconds = status === 404 ? undefined : 5;
      return htmlAnswer(status, { title: "Error", content: problem(error), refreshSeconds }, frame);
    }
  }

  async #page(first: string, name: string | undefined, query: Query): Promise<Page | undefined> {
    const { cluster } = this.#sources;
    if (first === "/workflows") {
      return name
        ? runPage(await this.#findRun(name), query, cluster)
        : runsPage(this.#sources, query);
    }
    if (!cluster) return undefined;
    if (name) return first === "/bundles" ? bundlePage(cluster, name) : undefined;
    return CLUSTER_PAGES[first]?.(cluster, query);
  }

  /** Reading a long journal takes a while, and moving from agent to agent must not wait for that. */
  async #findRun(wanted: string): Promise<RunState> {
    const last = this.#lastRun;
    if (last?.wanted === wanted && Date.now() - last.readAt < REUSE_RUN_MS) return last.run;
    const run = await findRun(this.#sources, wanted);
    this.#lastRun = { wanted, run, readAt: Date.now() };
    return run;
  }
}

async function findRun({ local, cluster }: Sources, wanted: string): Promise<RunState> {
  if (!cluster) return local.find(wanted);
  const run = (await local.read(wanted)) ?? (await cluster.runs((runs) => runs.read(wanted)));
  if (run) return run;
  throw new PromoteError("run_not_found", `Neither the cluster nor this project has ${wanted}.`, {
    hint: "A run that was not detached has its journal where it was started. Search for its id under Leaves.",
  });
}

export function htmlAnswer(status: number, page: Page, frame: Frame): Answer {
  const headers = { "content-type": "text/html; charset=utf-8" };
  return { status, headers, body: layout(page, frame).markup };
}

function statusFor(error: unknown): number {
  if (error instanceof PromoteError && error.code.endsWith("_not_found")) return 404;
  return hasKind(error, "access", "unreachable", "service") ? 502 : 500;
}
