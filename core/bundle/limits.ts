import { PromoteError } from "../error.ts";

export const MiB = 1024 * 1024;

export const LIMITS = {
  bundleBytes: 256 * MiB,
  fileBytes: 64 * MiB,
  files: 50_000,
  manifestBytes: 16 * MiB,
  pathBytes: 1024,
  /** The lockfile is part of the resource, and etcd refuses objects over 1.5 MiB. */
  lockfileBytes: MiB,
} as const;

/** The largest tar that stays within the limits: the contents, plus headers and padding. */
export const MAX_TAR_BYTES = LIMITS.bundleBytes + LIMITS.manifestBytes + LIMITS.files * 3072;

/** Counts files against the limits. Charge a file before reading it, so that refusal is quick. */
export function createBudget(): (path: string, size: number) => void {
  let files = 0;
  let bytes = 0;
  return (path, size) => {
    files += 1;
    bytes += size;
    if (size > LIMITS.fileBytes) refuse(`${path} is over the limit of 64 MiB for a file.`);
    if (bytes > LIMITS.bundleBytes) refuse(`The bundle passes its limit of 256 MiB at ${path}.`);
    if (files > LIMITS.files) refuse(`The bundle passes its limit of 50,000 files at ${path}.`);
  };
}

function refuse(message: string): never {
  throw new PromoteError("limit_exceeded", message);
}
