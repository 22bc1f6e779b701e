import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { basename, isAbsolute, join, posix, relative, resolve, sep } from "node:path";
import { messageOf, PromoteError } from "../../core/error.ts";
import { FILE_LIMITS, inputPathsProblem, type LeafFile, nameSome } from "../../core/leaf/files.ts";
import { Document } from "../preflight/document.ts";
import { findSecrets, type SecretHit } from "../preflight/secrets.ts";
import { isDebris } from "../resolve/debris.ts";

interface Input {
  /** In the leaf's working directory. */
  path: string;
  /** On this machine. */
  origin: string;
  data: Buffer;
  executable: boolean;
}

/** Reads what `--input` names. Throws if any of it cannot be sent, or holds a credential. */
export function readInputs(
  given: string[],
  { cwd = process.cwd(), acceptSecret = [] as string[] },
) {
  const reader = new InputReader();
  for (const typed of given) reader.add(typed, cwd);
  const inputs = [...reader.inputs.values()];
  const problem = inputPathsProblem(inputs.map(({ path }) => path));
  if (problem) throw invalid(`${problem}.`, "Rename it, or move it to another folder.");
  const warnings = scan(inputs, acceptSecret);
  if (reader.passedOver.length > 0) {
    warnings.push(`Not sent, unless --input names them: ${nameSome(reader.passedOver)}.`);
  }
  const files: LeafFile[] = inputs.map(({ path, data, executable }) => ({
    path,
    base64: data.toString("base64"),
    executable,
  }));
  return { files, warnings };
}

class InputReader {
  /** By place in the leaf and origin, since a file may be named by itself and by its folder. */
  readonly inputs = new Map<string, Input>();
  /** What a push would leave behind too, such as .env and node_modules. */
  readonly passedOver: string[] = [];
  #bytes = 0;
  #seen = 0;

  /** What is below `cwd` keeps its path, so a prompt can name it as typed. The rest keeps its name. */
  add(typed: string, cwd: string): void {
    if (!typed) throw invalid("--input is empty.", "Give the path of a file or a folder.");
    const origin = resolve(cwd, typed);
    const path = isInside(cwd, origin) ? relative(cwd, origin) : basename(origin);
    const before = this.#seen;
    try {
      this.#visit(origin, path.split(sep).join("/"), realpathSync(origin), []);
    } catch (error) {
      if (error instanceof PromoteError) throw error;
      throw invalid(
        `Cannot read ${typed}: ${messageOf(error)}`,
        "Check the path given to --input.",
      );
    }
    if (this.#seen === before) throw invalid(`${typed} has no file to send.`, "Leave it out.");
  }

  #visit(origin: string, path: string, root: string, above: string[]): void {
    const real = realpathSync(origin);
    if (!isInside(root, real) || above.includes(real)) {
      const message = `${origin} is a link that leads out of its input, or in a circle.`;
      throw invalid(message, "Put a copy in its place, or name the folder's files one by one.");
    }
    const stats = statSync(real);
    if (stats.isFile()) {
      this.#take({ path, origin, executable: (stats.mode & 0o100) !== 0 }, stats.size);
      return;
    }
    if (!stats.isDirectory()) {
      throw invalid(`${origin} is neither a file nor a folder.`, "Save its content in a file.");
    }
    for (const name of readdirSync(real).sort()) {
      const inner = posix.join(path, name);
      if (isDebris(name) || inner === ".claude") this.passedOver.push(inner);
      else this.#visit(join(origin, name), inner, root, [...above, real]);
    }
  }

  #take(file: Omit<Input, "data">, size: number): void {
    const key = `${file.path}\0${file.origin}`;
    this.#seen += 1;
    if (this.inputs.has(key)) return;
    this.#bytes += size;
    if (this.#bytes > FILE_LIMITS.bytes || this.inputs.size === FILE_LIMITS.count) {
      throw invalid(`${file.origin} takes the inputs over the limit of 2,000 files and 16 MiB.`);
    }
    this.inputs.set(key, { ...file, data: readFileSync(file.origin) });
  }
}

/** As at a push, a sure hit stops the command, and a doubtful one is a warning. */
function scan(inputs: Input[], accepted: string[]): string[] {
  const hits = inputs
    .flatMap((input) => findSecrets(new Document(input)))
    .filter(({ fingerprint }) => !accepted.includes(fingerprint));
  const describe = ({ origin, line, kind, structural, fingerprint }: SecretHit) =>
    `${origin}${line ? `:${line}` : ""} ${structural ? "holds" : "may hold"} ${kind} (fingerprint ${fingerprint})`;
  const sure = hits.filter(({ structural }) => structural).map(describe);
  if (sure.length > 0) {
    throw new PromoteError("secret_found", `Nothing was sent:\n  ${nameSome(sure, "\n  ")}`);
  }
  return hits.length > 0 ? [nameSome(hits.map(describe), "; ")] : [];
}

function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

function invalid(message: string, hint?: string): PromoteError {
  return new PromoteError("input_invalid", message, { hint });
}
