export const EXIT = { failure: 1, usage: 2, secret: 3, drift: 4 } as const;

export interface ReasonInfo {
  meaning: string;
  remedy: string;
  /** The CLI's exit code when this reason ends a command. Defaults to `EXIT.failure`. */
  exit?: (typeof EXIT)[keyof typeof EXIT];
}

export type ReasonTable = Record<string, ReasonInfo>;
