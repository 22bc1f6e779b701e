import { readFileSync } from "node:fs";
import { join } from "node:path";

/** The hash of the CLI's code, which scripts/build.ts writes. Run from source, the CLI has none. */
export function readBuildId(): string | undefined {
  try {
    return readFileSync(join(import.meta.dirname, "build-id"), "utf8");
  } catch {
    return undefined;
  }
}
