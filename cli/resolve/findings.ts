import type { Reason } from "../../core/reasons/index.ts";

export type Kind = "skill" | "command" | "agent" | "plugin" | "instructions" | "memory" | "file";

/** Something that stays behind. */
export interface Dropped {
  name: string;
  kind: Kind;
  reason: Reason;
  /** Where it is on this machine. */
  origin: string;
  /** Set if the user's own promote.deny keeps it back. The lockfile does not name it then. */
  private?: boolean;
  /** Set for a hook that can refuse a tool call. */
  isGuard?: boolean;
}

/** Why a hook or a server that would travel cannot. It stops the build until it is fixed or denied. */
export interface Obstacle {
  /** As `--deny` takes it. */
  name: string;
  origin: string;
  /** Goes on from the name, as in "runs in Docker". */
  problem: string;
  remedy: string;
  /** Set for what could be a credential, which --accept-secret may let through. */
  fingerprint?: string;
}

export interface Warning {
  code: Reason;
  /** What it is about, in a word: the program, the path, the skill. */
  subject: string;
  /** The file on this machine. */
  origin?: string;
  line?: number;
  detail?: string;
  /** The other places that have the same cause. */
  also?: Pick<Warning, "subject" | "origin" | "line">[];
}
