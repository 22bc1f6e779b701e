import { shortDigest } from "../../../core/digest.ts";
import { isReason, reasons } from "../../../core/reasons/index.ts";
import { describeScores, type Verdicts } from "../../../core/resource/checks.ts";
import { getBundle } from "../../../core/resource/read.ts";
import {
  type Condition,
  currentReady,
  type PromotedBundle,
} from "../../../core/resource/schema.ts";
import { describeSigner } from "../../../core/resource/signer.ts";
import { formatCost } from "../../../workflow/journal/summary.ts";
import { listRevisions } from "../../cluster/revisions.ts";
import type { Cluster } from "../cluster.ts";
import { type Content, type Html, html } from "../html.ts";
import type { Page } from "../layout.ts";
import { href, leafLink } from "../links.ts";
import {
  badge,
  empty,
  heading,
  notice,
  relative,
  section,
  table,
  tiles,
  withCode,
} from "../parts.ts";
import { isStalled, readyBadge, readyMessage, wantedChecks } from "./bundles.ts";

/** Conditions that are good news when they hold. The others are so when they do not. */
const WANTED_CONDITIONS = ["Ready", "Verified", "Checked", "Isolated"];

interface Check {
  name: string;
  state: string;
  cause?: string;
  score?: number;
  sessionId?: string;
}

export async function bundlePage({ api }: Cluster, name: string): Promise<Page> {
  const bundle = await getBundle(api, name);
  const { spec, status } = bundle;
  const ready = currentReady(bundle);
  const failures = status?.pods?.failures ?? [];
  const content = [
    heading(
      name,
      readyBadge(bundle),
      html`<a class="end" href="${href("/leaves", { bundle: name })}">Its leaves</a>`,
    ),
    ready?.status !== "True" &&
      notice(
        isStalled(bundle) ? "bad" : "warn",
        html`<p>${readyMessage(bundle)}</p>${remedyFor(ready?.reason)}`,
      ),
    tiles([
      ["Serving", status?.digest ? digestOf(status.digest) : "nothing"],
      ["Wanted", digestOf(spec.digest), spec.candidate && "a candidate"],
      ["Warm pods", status?.pods?.summary ?? "-", `pool ${spec.pool}`],
    ]),
    checks(bundle),
    failures.length > 0 &&
      section(
        "Pods that are not warm",
        table(failures, ({ pod }) => `pod-${pod}`, [
          { name: "Pod", cell: ({ pod }) => pod },
          { name: "Why", cell: ({ message, reason }) => html`${message}${remedyFor(reason)}` },
        ]),
      ),
    section("Revisions", revisions(await listRevisions(api, bundle))),
    section("Conditions", conditions(status?.conditions ?? [])),
  ];
  return { title: name, content, refreshSeconds: 3 };
}

function checks(bundle: PromotedBundle): Content {
  const { start, evals } = wantedChecks(bundle) ?? {};
  const rows: Check[] = (evals?.cases ?? []).map((each) => ({
    ...each,
    name: `Case ${each.name}`,
    state: each.passed ? "passed" : "failed",
  }));
  if (start) rows.unshift({ name: "Starts in the pool", state: start.state, cause: start.message });
  if (rows.length === 0 && !evals) return undefined;
  const list = table(rows, ({ name }) => `check-${name}`, [
    {
      name: "Check",
      cell: ({ name, sessionId }) => (sessionId ? leafLink(sessionId, name) : name),
    },
    { name: "Verdict", cell: ({ state }) => badge(state) },
    { name: "Why", cell: ({ cause }) => cause },
    { name: "Score", kind: "number", cell: ({ score }) => score?.toFixed(2) },
  ]);
  const done =
    evals && `${evals.cases.length} of ${evals.total} cases done, for ${formatCost(evals.costUsd)}`;
  return section("Checks", list, done);
}

function revisions(history: Awaited<ReturnType<typeof listRevisions>>): Html {
  if (history.length === 0) return empty("No revision has been admitted yet.");
  const signedBy = {
    name: "Signed by",
    cell: ({ signer }: (typeof history)[0]) => signer && describeSigner(signer),
  };
  return table(history, ({ digest, pool }) => `revision-${digest}-${pool}`, [
    { name: "Revision", cell: ({ number, digest }) => html`${number} · ${digestOf(digest)}` },
    { name: "State", cell: ({ state }) => badge(state) },
    { name: "Checks", cell: (revision) => describeVerdicts(revision.checks) },
    ...(history.some(({ signer }) => signer) ? [signedBy] : []),
    { name: "Pushed by", kind: "minor", cell: ({ pushedBy }) => pushedBy },
    {
      name: "Commit",
      kind: "minor",
      cell: ({ commit }) => html`<code>${commit?.slice(0, 12)}</code>`,
    },
    { name: "Ready", kind: "number minor", cell: ({ readyAt }) => relative(readyAt) },
  ]);
}

function describeVerdicts({ skipped, started, evals }: Verdicts = {}): Content {
  if (skipped) return badge("skipped");
  return evals ? describeScores(evals) : started && "started";
}

function conditions(list: Condition[]): Html {
  const verdict = ({ type, status }: Condition) => {
    const isGood = (status === "True") === WANTED_CONDITIONS.includes(type);
    const isUndecided = status === "Unknown" || type === "Reconciling";
    return badge(status, isUndecided ? "idle" : (isGood && "good") || "bad");
  };
  return table(list, ({ type }) => `condition-${type}`, [
    { name: "Condition", cell: ({ type }) => type },
    { name: "Holds", cell: verdict },
    { name: "Message", cell: ({ message }) => message },
    {
      name: "Since",
      kind: "number minor",
      cell: ({ lastTransitionTime }) => relative(lastTransitionTime),
    },
  ]);
}

function digestOf(digest: string): Html {
  return html`<code title="${digest}">${shortDigest(digest)}</code>`;
}

function remedyFor(reason = ""): Content {
  return isReason(reason) && html`<small>${withCode(reasons[reason].remedy)}</small>`;
}
