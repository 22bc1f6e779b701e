import { digestOf, hexOf } from "../digest.ts";
import type { KubeApi } from "../kube/api.ts";
import type { Verdicts } from "./checks.ts";
import { ANNOTATIONS, API_VERSION, GROUP, KIND } from "./names.ts";
import type { PromotedBundle, Revision, Spec } from "./schema.ts";

/** An admitted spec. Each is kept in a ControllerRevision that its resource owns. */
export interface HistoryEntry extends Revision {
  /** Higher is newer. A revision that becomes current again gets a new number. */
  number: number;
  lockfile: Spec["lockfile"];
  /** Where to fetch it again, as the spec last had it for this digest. */
  source?: Spec["source"];
  commit?: string;
  pushedBy?: string;
  checks?: Verdicts;
}

interface ControllerRevision {
  metadata: { annotations?: Record<string, string | undefined> };
  revision: number;
  data: Omit<
    HistoryEntry,
    "number" | "readyAt" | "commit" | "pushedBy" | "checks" | "source" | "signer"
  >;
}

const OWNER_LABEL = `${GROUP}/owner-uid`;
const READY_AT = `${GROUP}/ready-at`;
const SOURCE = `${GROUP}/source`;
const SIGNER = `${GROUP}/signer`;
const CHECKS = `${GROUP}/checks`;

/** Newest first. */
export async function listHistory(api: KubeApi, bundle: PromotedBundle): Promise<HistoryEntry[]> {
  const { items } = await api.request<{ items: ControllerRevision[] }>(
    api.path("apps/v1", "controllerrevisions"),
    { query: { labelSelector: `${OWNER_LABEL}=${bundle.metadata.uid}` } },
  );
  return items
    .map(({ metadata: { annotations }, revision, data }) => ({
      ...data,
      number: revision,
      readyAt: annotations?.[READY_AT] ?? new Date(0).toISOString(),
      commit: annotations?.[ANNOTATIONS.commit],
      pushedBy: annotations?.[ANNOTATIONS.pushedBy],
      source: annotations?.[SOURCE] ? JSON.parse(annotations[SOURCE]) : undefined,
      signer: annotations?.[SIGNER] ? JSON.parse(annotations[SIGNER]) : undefined,
      checks: annotations?.[CHECKS] ? JSON.parse(annotations[CHECKS]) : undefined,
    }))
    .sort((a, b) => b.number - a.number);
}

/** `data` is immutable, so what changes when a revision returns is outside it. */
export function toControllerRevision(bundle: PromotedBundle, entry: HistoryEntry) {
  const { name, uid } = bundle.metadata;
  const { number, readyAt, commit, pushedBy, checks, source, signer, ...data } = entry;
  return {
    apiVersion: "apps/v1",
    kind: "ControllerRevision",
    metadata: {
      name: `${name}-${hexOf(digestOf(uid, entry.digest, entry.pool)).slice(0, 16)}`,
      labels: { [OWNER_LABEL]: uid, [`${GROUP}/bundle`]: name },
      annotations: {
        [READY_AT]: readyAt,
        [ANNOTATIONS.commit]: commit,
        [ANNOTATIONS.pushedBy]: pushedBy,
        [SOURCE]: source && JSON.stringify(source),
        [SIGNER]: signer && JSON.stringify(signer),
        [CHECKS]: checks && JSON.stringify(checks),
      },
      ownerReferences: [{ apiVersion: API_VERSION, kind: KIND, name, uid, controller: true }],
    },
    revision: number,
    data,
  };
}
