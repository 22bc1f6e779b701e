import { lstatSync } from "node:fs";
import { join } from "node:path";
import ignore, { type Ignore } from "ignore";
import { PromoteError } from "../../core/error.ts";
import { portablePattern, readingsOf } from "./deny-pattern.ts";
import { ancestorsOf, isWithin, portablePath, readText, statOf } from "./disk.ts";
import type { Warning } from "./findings.ts";
import type { Locations } from "./locations.ts";

interface Source {
  /** The file that holds the patterns. A --deny has none. */
  origin?: string;
  private: boolean;
  /** Set for a list that speaks only for the files of this folder. */
  only?: string;
}

interface Rule extends Source {
  pattern: string;
  byKey: Ignore;
  /** For a pattern that starts with `~/`. */
  byPlace: Ignore;
  used: boolean;
}

/** The patterns of every promote.deny and --deny. They only add up: nothing allows a thing back. */
export class DenyList {
  readonly #locations: Locations;
  readonly #rules: Rule[] = [];

  constructor(locations: Locations, patterns: string[], repositoryOnly: boolean) {
    this.#locations = locations;
    const { configDir, projectDirs, repository } = locations;
    if (!repositoryOnly) {
      this.#addFile(configDir, { private: true });
      // Instructions load from every folder above, so also from a ~/.claude that is not the user scope.
      for (const above of ancestorsOf(repository).filter((dir) => !projectDirs.includes(dir))) {
        const dir = join(above, ".claude");
        if (dir !== configDir) this.#addFile(dir, { private: true, only: dir });
      }
    }
    for (const dir of projectDirs) {
      if (!repositoryOnly || isWithin(repository, dir))
        this.#addFile(join(dir, ".claude"), { private: false });
    }
    this.#add(patterns, { private: false });
  }

  get isEmpty(): boolean {
    return this.#rules.length === 0;
  }

  /** Adds the list of a folder below the project, which speaks for that folder alone. */
  addSubfolder(dir: string): void {
    this.#addFile(join(dir, ".claude"), { private: false, only: dir });
  }

  /**
   * One thing goes by these names and paths, and lies at these places. A folder's end in a slash.
   * Only patterns that hold the text `marker` are asked.
   */
  match(keys: string[], places: string[], marker = ""): { private: boolean } | undefined {
    const { home } = this.#locations;
    const inHome = places.flatMap((place) =>
      isWithin(home, place) ? place.slice(home.length + 1).normalize() : [],
    );
    const hits = this.#rules.filter(({ pattern, only, byKey, byPlace }) => {
      if (!pattern.includes(marker)) return false;
      const place = only && places.find((path) => isWithin(only, path));
      if (only && !place) return false;
      const inside = place && portablePath(only, place).replace(/^\.claude\//, "");
      const names = inside ? [...keys, inside, `user/${inside}`] : keys;
      return (
        names.some((name) => name && byKey.ignores(name)) ||
        inHome.some((path) => path && byPlace.ignores(path))
      );
    });
    for (const rule of hits) rule.used = true;
    return hits.length > 0 ? { private: hits.some((rule) => rule.private) } : undefined;
  }

  unmatched(): Warning[] {
    return this.#rules
      .filter((rule) => !rule.used && !rule.only)
      .map(({ pattern, origin }) => ({ code: "unmatched_deny", subject: pattern, origin }));
  }

  #add(patterns: string[], source: Source): void {
    for (const pattern of patterns.map((line) => line.trim())) {
      if (pattern === "" || pattern.startsWith("#")) continue;
      if (pattern.startsWith("!")) {
        throw new PromoteError("usage", `${source.origin ?? "--deny"} has "${pattern}".`, {
          hint: "There is no allow-list. Remove the pattern, and name only what stays behind.",
        });
      }
      const byKey = ignore({ allowRelativePaths: true });
      const byPlace = ignore({ allowRelativePaths: true });
      for (const reading of readingsOf(pattern)) {
        const portable = portablePattern(reading, this.#locations);
        if (portable.startsWith("~/")) byPlace.add(portable.slice(1));
        else byKey.add(portable);
      }
      this.#rules.push({ ...source, pattern, byKey, byPlace, used: false });
    }
  }

  #addFile(dir: string, source: Source): void {
    const origin = join(dir, "promote.deny");
    // A list that is there but unusable, such as a broken link, must stop the build.
    const isBrokenLink = () =>
      statOf(dir)?.isDirectory() && lstatSync(origin, { throwIfNoEntry: false });
    if (!statOf(origin) && !isBrokenLink()) return;
    const text = readText(origin);
    if (text.includes("\0")) {
      throw new PromoteError("unreadable_file", `${origin} is not UTF-8 text.`, {
        hint: "Save it as UTF-8.",
      });
    }
    this.#add(text.split(/[\r\n]/), { ...source, origin });
  }
}
