import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { createBudget } from "../../core/bundle/limits.ts";
import { pathProblem } from "../../core/bundle/paths.ts";
import type { BundleFile } from "../../core/bundle/tar.ts";
import { messageOf, PromoteError } from "../../core/error.ts";
import type { Reason } from "../../core/reasons/index.ts";

export interface SourceFile extends BundleFile {
  /** Where it is on this machine. */
  origin: string;
}

const DEBRIS = /^(\.git|node_modules|__pycache__|\.venv|\.DS_Store|\.env(?!\.example$)(\..*)?)$/;

/** Gathers the files that travel, within the limits, and notes what stays behind. */
export class Collector {
  readonly files: SourceFile[] = [];
  readonly dropped: { name: string; reason: Reason }[] = [];
  readonly #charge = createBudget();

  addFile(origin: string, path: string): SourceFile {
    const { size, mode } = reading(origin, () => statSync(origin));
    this.#charge(origin, size);
    const data = reading(origin, () => readFileSync(origin));
    const executable = (mode & 0o100) !== 0 || data.toString("latin1", 0, 2) === "#!";
    const file = { origin, path, data, executable };
    this.files.push(file);
    return file;
  }

  /** Lists the files under a folder that may travel, as pairs of origin and bundle path. */
  *walk(dir: string, prefix: string, root?: string): Generator<[string, string]> {
    if (!existsSync(dir)) return;
    const inside = root ?? realpathSync(dir) + sep;
    const entries = reading(dir, () => readdirSync(dir, { withFileTypes: true }));
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const origin = join(dir, entry.name);
      const path = `${prefix}/${entry.name.normalize("NFC")}`;
      if (DEBRIS.test(entry.name)) this.dropped.push({ name: path, reason: "local_debris" });
      else if (pathProblem(path)) this.dropped.push({ name: path, reason: "unsafe_path" });
      else if (entry.isDirectory()) yield* this.walk(origin, path, inside);
      else if (entry.isFile() || isFileWithin(origin, inside)) yield [origin, path];
      else this.dropped.push({ name: path, reason: "unsafe_path" });
    }
  }
}

function isFileWithin(link: string, root: string): boolean {
  return existsSync(link) && realpathSync(link).startsWith(root) && statSync(link).isFile();
}

export function reading<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new PromoteError("unreadable_file", `Cannot read ${path}: ${messageOf(error)}`);
  }
}
