import { basename, dirname, join, sep } from "node:path";
import { createBudget } from "../../core/bundle/limits.ts";
import { pathProblem } from "../../core/bundle/paths.ts";
import type { RuntimeName } from "../../core/claude/features/index.ts";
import { PromoteError } from "../../core/error.ts";
import type { Reason } from "../../core/reasons/index.ts";
import { isDebris } from "./debris.ts";
import { type Candidate, Denials } from "./denials.ts";
import type { DenyList } from "./deny.ts";
import { ancestorsOf, entriesOf, isWithin, realPathOf, statOf } from "./disk.ts";
import { fileOpener, type SourceFile } from "./disk-file.ts";
import { hashOf } from "./file-source.ts";
import type { Dropped, Warning } from "./findings.ts";
import { gitIgnored } from "./git-ignored.ts";
import type { Locations } from "./locations.ts";
import type { Pins } from "./pins/pins.ts";

export type { Candidate, SourceFile };

const LOCAL_AGENT_MEMORY = join(".claude", "agent-memory-local", sep);

/** What a collection is for. */
export interface Target {
  repositoryOnly: boolean;
  runtime: RuntimeName;
  /** The option --runtime. Without it, `runtime` is a guess that `neededBy` may prove wrong. */
  chosenRuntime?: string;
  /** Where the project scope gets its plugins. */
  pins?: Pins;
}

/** Gathers the files that travel, within the limits, and notes everything that stays behind. */
export class Collector {
  readonly files = new Map<string, SourceFile>();
  readonly dropped: Dropped[] = [];
  readonly warnings: Warning[] = [];
  readonly locations: Locations;
  readonly repositoryOnly: boolean;
  /** The real path of the eval cases, while everything else is collected. */
  reserved?: string;
  readonly runtime: RuntimeName;
  readonly chosenRuntime?: string;
  readonly pins?: Pins;
  /** What is not denied and needs Claude Code, whichever the runtime is. */
  readonly neededBy = new Set<string>();
  readonly #denials: Denials;
  readonly #ignored: Set<string>;
  readonly #sharedDirs = new Set<string>();
  readonly #kept: SourceFile[] = [];
  readonly #charge = createBudget();
  readonly #droppedOnce = new Set<string>();
  readonly #open: ReturnType<typeof fileOpener>;

  constructor(
    locations: Locations,
    deny: DenyList,
    { repositoryOnly, runtime, chosenRuntime, pins }: Target,
    earlier: SourceFile[],
  ) {
    this.#open = fileOpener(earlier);
    this.locations = locations;
    this.repositoryOnly = repositoryOnly;
    this.runtime = runtime;
    this.chosenRuntime = chosenRuntime;
    this.pins = pins;
    this.#denials = new Denials(locations, deny);
    this.#ignored = repositoryOnly ? gitIgnored(locations.repository) : new Set();
  }

  /** Says whether a thing may travel, and drops it if not. */
  admits(candidate: Candidate): boolean {
    const denied = this.#denials.of(candidate);
    const { origin } = candidate;
    const reason = denied
      ? "user_denied"
      : (this.#whyNotInRepository(origin) ?? this.#whyReserved(candidate));
    if (reason) this.drop(candidate, reason);
    return !reason;
  }

  /** Like `admits`, for what only Claude Code can use. On Pi it stays behind, for `reason`. */
  carries(candidate: Candidate, reason: Reason, choosesRuntime = true): boolean {
    if (!this.admits(candidate)) return false;
    if (choosesRuntime) this.neededBy.add(candidate.name ?? candidate.key);
    if (this.runtime === "pi") this.drop(candidate, reason);
    return this.runtime === "claude";
  }

  isDenied(candidate: Candidate): boolean {
    return this.#denials.of(candidate) !== undefined;
  }

  /** False for what the project scope must not let count, since a teammate does not have it. */
  isInScope(origin: string): boolean {
    return !this.#whyNotInRepository(origin);
  }

  /** Counts a real folder outside the repository as the team's: a plugin that the project enables. */
  share(dir: string): void {
    this.#sharedDirs.add(dir);
  }

  /** Whether teammates have what lies at this real path too. */
  isShared(real: string): boolean {
    return isWithin(this.locations.repository, real) || this.#isInSharedDir(real);
  }

  /** With a `problem`, the user probably meant it to travel, and is also warned. */
  drop(candidate: Candidate, reason: Reason, problem?: string): undefined {
    const { kind, origin, key, name = key } = candidate;
    const denied = this.#denials.of(candidate);
    const row: Dropped = { name, kind, origin, reason: denied ? "user_denied" : reason };
    if (denied?.private) row.private = true;
    if (candidate.isGuard) row.isGuard = true;
    this.dropped.push(row);
    if (row.reason === "user_denied" && candidate.part === undefined)
      this.#denials.withhold(realPathOf(origin), row);
    if (problem && !denied)
      this.warnings.push({ code: reason, subject: name, origin, detail: problem });
  }

  /** For a cause that many files can share, such as a key that is not known. */
  dropOnce(candidate: Candidate, reason: Reason): void {
    if (this.#droppedOnce.has(candidate.key)) return;
    this.#droppedOnce.add(candidate.key);
    this.drop(candidate, reason);
  }

  /** Opens a file for a look at it. Gives nothing if it stays behind whatever it holds. */
  read(candidate: Candidate, path: string): SourceFile | undefined {
    const { origin } = candidate;
    if (!this.admits(candidate)) return undefined;
    const stats = statOf(origin);
    const problem = stats?.isFile() ? pathProblem(path) : "is a broken link, or not a regular file";
    if (!stats || problem) return this.drop(candidate, "unsafe_path", problem);
    const { real = realPathOf(origin) } = candidate;
    if (isDebris(basename(real))) return this.drop(candidate, "local_debris");
    this.#charge(origin, stats.size);
    const personal = candidate.personal || this.#isPersonal(origin, real);
    const hasMode = this.pins?.isExecutable(real) ?? (stats.mode & 0o100) !== 0;
    return this.#open({ origin, path, personal, hasMode }, stats);
  }

  keep(file: SourceFile): SourceFile | undefined {
    const { origin, path } = file;
    const known = this.files.get(path) ?? file;
    if (known.origin !== origin) {
      refuseMixUp(known, file);
      return this.drop({ kind: "file", origin, key: path }, "unsafe_path", "shares its name");
    }
    this.files.set(path, file);
    this.#kept.push(file);
    return file;
  }

  addFile(candidate: Candidate, path: string): SourceFile | undefined {
    const known = this.files.get(path);
    if (known?.origin === candidate.origin) return known;
    const file = this.read(candidate, path);
    return file && this.keep(file);
  }

  /** Adds a file, or a folder with all that it holds. Links may lead only into `roots`. */
  addTree(candidate: Candidate, path: string, roots: string[], above: string[] = []): void {
    const { origin } = candidate;
    if (this.files.get(path)?.origin === origin) return;
    const stats = statOf(origin);
    const { real = realPathOf(origin) } = candidate;
    const root = roots.find((dir) => isWithin(dir, real));
    if (stats && (!root || above.includes(real))) {
      this.drop(candidate, "unsafe_path", "is a link that loops, or leaves its source tree");
    } else if (
      real
        .slice(root?.length ?? real.length)
        .split(sep)
        .some(isDebris)
    ) {
      this.drop(candidate, "local_debris");
    } else if (!stats?.isDirectory()) {
      this.addFile(candidate, path);
    } else if (this.admits(candidate)) {
      // Links can multiply empty folders without end, so each counts as a file.
      if (real !== origin) this.#charge(origin, 0);
      this.#addEntries(candidate, path, roots, [...above, real]);
    }
  }

  #addEntries({ kind, origin, key }: Candidate, path: string, roots: string[], above: string[]) {
    // These are joined once: `join` for each of thousands of files takes longer than its stat.
    const folder = join(origin, sep);
    const realFolder = join(above.at(-1) ?? origin, sep);
    for (const entry of entriesOf(origin)) {
      const name = entry.name.normalize();
      const real = entry.isFile() || entry.isDirectory() ? realFolder + entry.name : undefined;
      const child = { kind, origin: folder + entry.name, key: `${key}/${name}`, real };
      if (isDebris(name)) this.drop(child, "local_debris");
      else if (entry.isFile()) this.addFile(child, `${path}/${name}`);
      else this.addTree(child, `${path}/${name}`, roots, above);
    }
  }

  /** Gives the files that `collect` adds. */
  tracking(collect: () => void): SourceFile[] {
    const before = this.#kept.length;
    collect();
    return this.#kept.slice(before);
  }

  /** Takes back files that were collected through a link before their source was denied. */
  withdrawDenied(isNamed: (path: string) => boolean): void {
    if (!this.#denials.withholdsAny) return;
    for (const { origin, path } of this.files.values()) {
      if (isNamed(path) || !this.#denials.withheldAt(realPathOf(origin))) continue;
      this.files.delete(path);
      this.drop({ kind: "file", origin, key: path }, "user_denied");
    }
  }

  #whyNotInRepository(origin: string): Reason | undefined {
    if (!this.repositoryOnly) return undefined;
    const real = realPathOf(origin);
    if (this.#isInSharedDir(real)) return undefined;
    if (!isWithin(this.locations.repository, real)) return "outside_repository";
    const paths = [...ancestorsOf(origin), ...ancestorsOf(real)];
    return paths.some((path) => this.#ignored.has(path)) ? "local_debris" : undefined;
  }

  #whyReserved({ origin, real }: Candidate): Reason | undefined {
    const isReserved = this.reserved && isWithin(this.reserved, real ?? realPathOf(origin));
    return isReserved ? "hidden_from_leaves" : undefined;
  }

  #isInSharedDir(real: string): boolean {
    return [...this.#sharedDirs].some((dir) => isWithin(dir, real));
  }

  #isPersonal(origin: string, real: string): boolean {
    if (this.#isInSharedDir(real)) return false;
    const { configDir, repository } = this.locations;
    return (
      basename(origin) === "CLAUDE.local.md" ||
      origin.includes(LOCAL_AGENT_MEMORY) ||
      !isWithin(repository, real) ||
      (isWithin(configDir, origin) && !isWithin(configDir, repository))
    );
  }
}

/** The scopes share one skills/ in a bundle, where a skill would read the other scope's file. */
function refuseMixUp(known: SourceFile, file: SourceFile): void {
  const isSameFolder = dirname(known.origin).normalize() === dirname(file.origin).normalize();
  if (!file.path.startsWith("skills/") || isSameFolder || hashOf(known) === hashOf(file)) return;
  throw new PromoteError(
    "usage",
    `${known.origin} and ${file.origin} differ, and both would travel as ${file.path}.`,
    { hint: "Rename one of the two folders, or deny the skills that use it." },
  );
}
