export const EXIT = { failure: 1, usage: 2, secret: 3, drift: 4 } as const;

/** Code that treats several reasons alike asks for their kind, so that a new reason needs no list. */
export const KINDS = {
  refused: "What was asked for cannot be done as it stands. Nothing was started.",
  failed: "The work was tried and went wrong.",
  finding: "Worth knowing, and no failure by itself.",
  machine: "This machine lacks something that no edit of the configuration supplies.",
  access: "A credential is missing, wrong or not allowed.",
  unreachable: "A service does not answer. Waiting may help.",
  service: "A service answers, and cannot do the work now.",
  blob_lost: "Redis does not hold the bundle's bytes intact. Pushing them again repairs it.",
  fetching: "The bundle is on its way from a registry into Redis.",
  blob_unusable: "The bytes are intact, and this release cannot use them.",
  stalled: "The resource waits for someone to change it.",
  pool: "The bundle is sound, and too few pods hold it.",
  checking: "The revision's checks have no verdict yet. The one before goes on serving.",
  check_failed: "The revision failed a check. If it is new, the one before goes on serving.",
  pod_unreachable: "A pod cannot be worked in at all, whatever the bundle.",
  cut_short: "A leaf ended early. Its changes so far come back as partialPatch.",
  lost: "A leaf lost its pod or its harness. It starts again if it had run nothing yet.",
  stopped: "Someone stopped it.",
} as const;

export type Kind = keyof typeof KINDS;

export interface ReasonInfo {
  kind: Kind;
  meaning: string;
  remedy: string;
  /** The CLI's exit code when this reason ends a command. Defaults to `EXIT.failure`. */
  exit?: (typeof EXIT)[keyof typeof EXIT];
  /** The status with which the harness's API answers, where its kind does not decide that. */
  http?: number;
}

export type ReasonTable = Record<string, ReasonInfo>;
