import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { dirname, join, parse as parsePath, relative, resolve, sep } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { messageOf, PromoteError } from "../../core/error.ts";
import { formatBytes } from "../../core/format-bytes.ts";
import { MAX_REQUEST_BYTES, type SentScript } from "../../core/jobs/schema.ts";
import { findScript } from "../../workflow/scripts/load.ts";
import { inspectScript, type Need, type ScriptFacts } from "../../workflow/scripts/needs.ts";
import type { ScriptDir } from "../../workflow/scripts/script.ts";
import { holdsSecret } from "../preflight/secrets.ts";

const CODE = /\.[cm]?[jt]s$/;
/** Modules with which a script may look for files that stay on this machine. */
const READS_THE_MACHINE = /^(node:)?(fs|fs\/promises|child_process)$/;

export interface Sending {
  script: SentScript;
  expectsProject: boolean;
  warnings: string[];
}

/**
 * Gathers a script, what it imports, and the files and folders in `extra`, without running any of
 * it. `dirs` are where scripts are found by name.
 */
export function sendScript(reference: string, dirs: ScriptDir[], extra: string[] = []): Sending {
  const path = realpathSync(findScript(reference, dirs));
  const files = new SentFiles(dirs, extra.length > 0);
  const { meta, hasDefaultExport } = files.addCode(path) as ScriptFacts;
  if (!meta && !hasDefaultExport) {
    throw new PromoteError("script_invalid", `Cannot load ${path}: it has no default export.`);
  }
  for (const each of extra) files.addTree(resolve(each));

  const cwd = process.cwd();
  const paths = [...files.texts.keys()].sort();
  const root = commonFolder([cwd, ...paths.map((each) => dirname(each))]);
  const inRoot = (each: string) => relative(root, each).split(sep).join("/");
  const script = {
    name: meta?.name ?? parsePath(path).name,
    path: inRoot(path),
    cwd: inRoot(cwd),
    dirs: dirs
      .filter((dir) => paths.some((each) => [each, dirname(each)].includes(dir.path)))
      .map((dir) => ({ ...dir, path: inRoot(dir.path) })),
    files: Object.fromEntries(paths.map((each) => [inRoot(each), files.texts.get(each) ?? ""])),
  };
  return { script, expectsProject: meta !== undefined, warnings: [...files.warnings] };
}

/** Files by the path under which the script asks for them, which may lead through a link. */
class SentFiles {
  readonly texts = new Map<string, string>();
  readonly warnings = new Set<string>();
  readonly #dirs: ScriptDir[];
  readonly #hasExtra: boolean;
  readonly #inspected = new Set<string>();
  #bytes = 0;

  constructor(dirs: ScriptDir[], hasExtra: boolean) {
    this.#dirs = dirs;
    this.#hasExtra = hasExtra;
  }

  /** Adds a module and all that it needs. Gives nothing for one that was added before. */
  addCode(path: string, file = path): ScriptFacts | undefined {
    if (this.#inspected.has(path)) return undefined;
    this.#inspected.add(path);
    const source = this.#addText(path, file);
    let facts: ScriptFacts;
    try {
      facts = inspectScript(file, source.replace(/^\ufeff/, ""));
    } catch (error) {
      throw new PromoteError("script_invalid", `Cannot load ${file}: ${messageOf(error)}`);
    }
    for (const need of facts.needs) this.#addNeed(need, path, realpathSync(file));
    return facts;
  }

  addTree(path: string): void {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (stats?.isDirectory()) {
      for (const name of readdirSync(path)) this.addTree(join(path, name));
    } else if (!stats?.isFile()) {
      throw refusal(`--send: there is no file ${path}.`, "Check the path.");
    } else this.#addText(path, path);
  }

  #addNeed({ kind, target, line }: Need, path: string, file: string): void {
    const place = `${file}:${line}`;
    if (target === undefined) {
      if (this.#hasExtra) return;
      const hint = "Write the path out, or name each file that it may mean with --send.";
      throw refusal(`${place} computes the name of a file that it needs.`, hint);
    }
    if (kind === "workflow") {
      this.addCode(findScript(target, this.#dirs));
    } else if (kind !== "url" && (isBuiltin(target) || target.startsWith("data:"))) {
      if (this.#hasExtra || !READS_THE_MACHINE.test(target)) return;
      this.warnings.add(
        `${file} uses ${target}. In the cluster, it finds only the files that it imports, and those named with --send.`,
      );
    } else if (/^\.\.?(\/|$)/.test(target) || (kind === "url" && !/^(\/|\w+:)/.test(target))) {
      this.#addRelative(kind, target, path, file, place);
    } else if (kind !== "url") {
      const hint =
        "Bundle the script into one file first, as with `npx esbuild --bundle --platform=node --format=esm`, or import your own files by relative paths.";
      throw refusal(`${place} imports "${target}", which the cluster does not have.`, hint);
    }
  }

  #addRelative(
    kind: Need["kind"],
    target: string,
    path: string,
    file: string,
    place: string,
  ): void {
    const found = locate(kind, target, file);
    // A URL may be that of a folder, or of a file that the script is going to write.
    if (!found && kind === "url") return;
    if (!found)
      throw refusal(
        `${place} imports "${target}", and there is no such file.`,
        "Correct the path. Node needs the file's ending too.",
      );
    const sentAs = resolve(dirname(path), relative(dirname(file), found));
    if (kind !== "url" && CODE.test(found)) this.addCode(sentAs, found);
    else this.#addText(sentAs, found);
  }

  #addText(path: string, file: string): string {
    const known = this.texts.get(path);
    if (known !== undefined) return known;
    this.#bytes += statSync(file).size;
    if (this.#bytes > MAX_REQUEST_BYTES) {
      const message = `With ${file}, the script's files are over ${formatBytes(MAX_REQUEST_BYTES)}.`;
      throw new PromoteError("run_too_large", message);
    }
    const text = readUtf8(file);
    if (holdsSecret(text)) {
      throw new PromoteError(
        "secret_found",
        `${file} holds a credential, and every runner could read it.`,
        {
          hint: "Take it out. Give it to the pool as a Secret, where an agent can use it.",
        },
      );
    }
    this.texts.set(path, text);
    return text;
  }
}

function locate(kind: Need["kind"], target: string, from: string): string | undefined {
  try {
    const file =
      kind === "require"
        ? createRequire(from).resolve(target)
        : fileURLToPath(new URL(target, pathToFileURL(from)));
    return statSync(file).isFile() ? file : undefined;
  } catch {
    return undefined;
  }
}

function readUtf8(file: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(readFileSync(file));
  } catch (error) {
    const problem = error instanceof TypeError ? "it is not UTF-8 text" : messageOf(error);
    throw refusal(
      `Cannot send ${file}: ${problem}.`,
      "Send only text, and put other files in the repository or the bundle.",
    );
  }
}

function commonFolder([first = "", ...others]: string[]): string {
  let folder = first;
  const holds = (path: string) => relative(folder, path).split(sep)[0] !== "..";
  while (!others.every(holds)) folder = dirname(folder);
  return folder;
}

function refusal(message: string, hint: string): PromoteError {
  return new PromoteError("script_not_sendable", message, { hint });
}
