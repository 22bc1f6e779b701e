import { join } from "node:path";
import type { DenyList } from "./deny.ts";
import { ancestorsOf, isWithin, portablePath, realPathOf, statOf } from "./disk.ts";
import type { Dropped, Kind } from "./findings.ts";
import type { Locations } from "./locations.ts";

/** A file or folder that may travel. */
export interface Candidate {
  kind: Kind;
  origin: string;
  /** Its path as a deny pattern spells it, such as `commands/plan.md`. */
  key: string;
  /** Its real path, where that is known without asking the file system. */
  real?: string;
  /** What invokes it, if anything does. */
  name?: string;
  /** Set if it is the user's own although it lies in the repository. */
  personal?: boolean;
  /** One more name by which a deny pattern may mean it. */
  alias?: string;
  /**
   * Set for something inside a file, such as a setting. Denying it says nothing about the rest of
   * the file. Only a pattern that holds this text can mean it, so that `debug` is not `env/DEBUG`.
   */
  part?: string;
  /** For a part, more names by which a deny pattern may mean it. */
  aliases?: readonly string[];
  /** Set for a hook that can refuse a tool call. */
  isGuard?: boolean;
}

/** Asks the deny patterns about a candidate, by every name that it goes by. */
export class Denials {
  readonly #locations: Locations;
  readonly #deny: DenyList;
  /** The real paths that stay behind, so that no link, import or mention brings one along. */
  readonly #withheld = new Map<string, Dropped>();

  constructor(locations: Locations, deny: DenyList) {
    this.#locations = locations;
    this.#deny = deny;
  }

  get withholdsAny(): boolean {
    return this.#withheld.size > 0;
  }

  withhold(real: string, row: Dropped): void {
    this.#withheld.set(real, row);
  }

  /** Gives nothing for what may travel. */
  of(candidate: Candidate): { private?: boolean } | undefined {
    const { origin, key, name = "", alias = "", aliases = [], part } = candidate;
    if (this.#deny.isEmpty && this.#withheld.size === 0) return undefined;
    const { configDir, projectRoot, memoryDir, repository } = this.#locations;
    const real = realPathOf(origin);
    const slash = statOf(origin)?.isDirectory() ? "/" : "";
    const bases = [join(memoryDir, ".."), join(projectRoot, ".claude"), repository, configDir];
    const base = bases.find((dir) => isWithin(dir, real));
    const actual = base && real !== base ? portablePath(base, real) : "";
    // A plugin's place in the cache is no name that a user would mean.
    const file = actual.startsWith("plugins/") ? "" : actual;
    const names = [name, key.startsWith("plugins/") ? name.replace(/^[^:]*:|@[^@]*$/, "") : ""];
    if (part !== undefined) {
      return (
        this.#deny.match([key, ...names, ...aliases], [], part) ??
        this.#deny.match([file], [origin, real])
      );
    }
    const spellings = [...[key, file, alias].filter(Boolean).map((path) => path + slash), ...names];
    return this.#deny.match(spellings, [origin + slash, real + slash]) ?? this.withheldAt(real);
  }

  withheldAt(real: string): Dropped | undefined {
    return ancestorsOf(real)
      .map((path) => this.#withheld.get(path))
      .find(Boolean);
  }
}
