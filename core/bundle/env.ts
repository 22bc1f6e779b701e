import * as z from "zod";
import { PromoteError } from "../error.ts";
import type { BundleFile } from "./tar.ts";

export const ENV_PATH = "prompt/env.json";

/** What a POSIX shell can export. */
export function isVariableName(name: string): boolean {
  return /^[A-Za-z_][A-Za-z0-9_]*$/.test(name);
}

/** No process can be given a value that holds a NUL. */
export function isVariableValue(value: string): boolean {
  return !value.includes("\0");
}

/** A leaf has its own value for these, and ignores a bundle's. */
export function isReservedVariable(name: string): boolean {
  return /^(HOME|TMPDIR|PWD|CLAUDE_PROJECT_DIR|PROMOTE_CALL|PROMOTE_SECRET_\w*)$/.test(name);
}

const envSchema = z.record(
  z.string().refine(isVariableName, "is not the name of a variable"),
  z.string().refine(isVariableValue, "holds a NUL").nullable(),
);

/** The settings' `env`. Null stands for a value that did not travel, which the pool must have. */
export type BundleEnv = z.infer<typeof envSchema>;

/** Sorted by name, so that the order in a settings file does not change the digest. */
export function envFile(env: BundleEnv): BundleFile {
  const sorted = Object.entries(envSchema.parse(env)).sort(([a], [b]) => (a < b ? -1 : 1));
  const data = Buffer.from(`${JSON.stringify(Object.fromEntries(sorted), null, 2)}\n`);
  return { path: ENV_PATH, data, executable: false };
}

export function parseEnv(data: Buffer): BundleEnv {
  try {
    return envSchema.parse(JSON.parse(data.toString()));
  } catch (cause) {
    const problem = cause instanceof z.ZodError ? z.prettifyError(cause) : "It is not JSON.";
    throw new PromoteError("BlobInvalid", `The bundle's ${ENV_PATH} is not valid. ${problem}`);
  }
}
