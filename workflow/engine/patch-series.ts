import { splitByFile } from "../../core/changes/patch.ts";

interface Touch {
  agent: number;
  /** How many patches came before. */
  position: number;
  /** The start of the file's object id after the change. Absent if only its mode changed. */
  blob?: string;
}

/** Agents' patches, each of which applies exactly to what the ones before it leave. */
export class PatchSeries {
  /** Each is as many patches as touch no file twice, since one `git apply` can get that wrong. */
  readonly batches: string[] = [];
  #inLastBatch = new PathIndex<true>();
  readonly #touches = new PathIndex<Touch>();
  #bytes = 0;
  #length = 0;

  get length(): number {
    return this.#length;
  }

  get bytes(): number {
    return this.#bytes;
  }

  /**
   * The agents whose changes to the same files `patch` may have been made without. It is known to
   * have been made with the first `seen` patches.
   */
  missedBy(patch: string, seen = 0): number[] {
    const missed = filesOf(patch).flatMap(({ path, before }) => {
      const own = this.#touches.at(path);
      // A file above or below the path is in the way unless it has been deleted.
      const isMissed = (touch: Touch) =>
        touch === own ? !isSameBlob(touch.blob, before) : !isAbsent(touch.blob);
      return this.#touches
        .around(path)
        .filter((touch) => touch.position >= seen && isMissed(touch));
    });
    return [...new Set(missed.map(({ agent }) => agent))];
  }

  add(agent: number, patch: string): void {
    const files = filesOf(patch);
    const overlaps = files.some(({ path }) => this.#inLastBatch.around(path).length > 0);
    if (overlaps) this.#inLastBatch = new PathIndex();
    this.batches.push((overlaps ? "" : (this.batches.pop() ?? "")) + patch);
    for (const { path, after } of files) {
      this.#inLastBatch.set(path, true);
      this.#touches.set(path, { agent, position: this.#length, blob: after });
    }
    this.#length += 1;
    this.#bytes += Buffer.byteLength(patch);
  }
}

/** Values by path, where a file also clashes with a folder of its name. */
class PathIndex<Value> {
  readonly #files = new Map<string, Value>();
  readonly #folders = new Map<string, Set<string>>();

  set(path: string, value: Value): void {
    this.#files.set(path, value);
    for (const folder of foldersOf(path)) {
      this.#folders.set(folder, (this.#folders.get(folder) ?? new Set()).add(path));
    }
  }

  at(path: string): Value | undefined {
    return this.#files.get(path);
  }

  /** The values at the path, above it and below it. */
  around(path: string): Value[] {
    const paths = [path, ...foldersOf(path), ...(this.#folders.get(path) ?? [])];
    return paths.flatMap((each) => this.#files.get(each) ?? []);
  }
}

function filesOf(patch: string) {
  return [...splitByFile(Buffer.from(patch))].map(([quoted, part]) => {
    // A file that becomes a link has two of these lines.
    const ids = [...part.toString().matchAll(/\nindex (\w+)\.\.(\w+)/g)];
    return { path: quoted.replace(/^"|"$/g, ""), before: ids[0]?.[1], after: ids.at(-1)?.[2] };
  });
}

function foldersOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));
}

/** Git shortens an id by as much as its repository allows. */
function isSameBlob(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && b !== undefined && (a.startsWith(b) || b.startsWith(a));
}

function isAbsent(blob: string | undefined): boolean {
  return /^0+$/.test(blob ?? "");
}
