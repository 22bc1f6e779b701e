import { shortDigest } from "../../../core/digest.ts";
import { describeScores, scoresOf } from "../../../core/resource/checks.ts";
import { listBundles } from "../../../core/resource/read.ts";
import { conditionOf, currentReady, type PromotedBundle } from "../../../core/resource/schema.ts";
import type { Cluster } from "../cluster.ts";
import { type Content, type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { bundleLink } from "../links.ts";
import { badge, empty, heading, table } from "../parts.ts";

export async function bundlesPage({ api }: Cluster): Promise<Page> {
  const content = [heading("Bundles"), bundlesTable(await listBundles(api))];
  return { title: "Bundles", content, refreshSeconds: 3 };
}

export function bundlesTable(bundles: PromotedBundle[]): Html {
  if (bundles.length === 0)
    return empty(html`No bundles yet. Add one with <code>promote push</code>.`);
  const state = (bundle: PromotedBundle) =>
    html`${readyBadge(bundle)}${currentReady(bundle)?.status !== "True" && html`<small class="clamped">${readyMessage(bundle)}</small>`}`;
  return table(bundles, ({ metadata }) => `bundle-${metadata.name}`, [
    {
      name: "Bundle",
      cell: ({ metadata, spec }) =>
        html`${bundleLink(metadata.name)}<small>pool ${spec.pool}</small>`,
    },
    { name: "Status", cell: state },
    { name: "Checks", cell: checksOf },
    {
      name: "Serving",
      kind: "minor",
      cell: ({ status }) =>
        status?.digest ? html`<code>${shortDigest(status.digest)}</code>` : "nothing",
    },
    { name: "Warm pods", kind: "number minor", cell: ({ status }) => status?.pods?.summary },
  ]);
}

export function readyBadge(bundle: PromotedBundle): Html {
  const ready = currentReady(bundle);
  if (ready?.status === "True") return badge("ready");
  const { spec, status } = bundle;
  if (spec.suspend) return badge("suspended");
  if (spec.candidate && status?.candidates?.some(({ digest }) => digest === spec.digest)) {
    return badge("candidate");
  }
  return badge(isStalled(bundle) ? "not ready" : "pending");
}

/** Whether it waits for someone to act, and not for the operator. */
export function isStalled(bundle: PromotedBundle): boolean {
  return Boolean(currentReady(bundle)) && conditionOf(bundle.status, "Stalled")?.status === "True";
}

export function readyMessage(bundle: PromotedBundle): string {
  return currentReady(bundle)?.message ?? "The operator has not seen this spec yet.";
}

/** The verdicts on the wanted revision. Those on an earlier one must not pass for them. */
export function wantedChecks({ spec, status }: PromotedBundle) {
  return status?.checks?.digest === spec.digest ? status.checks : undefined;
}

function checksOf(bundle: PromotedBundle): Content {
  const { start, evals } = wantedChecks(bundle) ?? {};
  if (evals) {
    const { cases, total, state } = evals;
    const note =
      state === "pending" || cases.length === 0
        ? `${cases.length} of ${total} cases done`
        : describeScores(scoresOf(evals));
    return html`${badge(state)}<small>${note}</small>`;
  }
  if (start) return html`${badge(start.state)}<small>start check</small>`;
  return html`<small class="clamped">${conditionOf(bundle.status, "Checked")?.message ?? "none"}</small>`;
}
