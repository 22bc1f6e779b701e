import { join } from "node:path";
import { hasReason, PromoteError } from "../../../core/error.ts";
import type { PluginPin } from "../../../core/lockfile.ts";
import { cacheDir } from "../../cache-file.ts";
import type { Locations } from "../locations.ts";
import { installOf, marketOf, type Registry, readUserRegistry } from "../plugin-registry.ts";
import { type Commits, type Declared, fetchPlugin } from "./fetch-plugin.ts";
import { GitFetcher } from "./git-fetcher.ts";
import { type CachedPlugin, readCached, writeCached } from "./plugin-cache.ts";
import { type GitSource, marketplaceSource, unpinnable, withoutLogin } from "./sources.ts";

/** Claude Code knows this one without being told. */
const WELL_KNOWN = new Map([
  ["claude-plugins-official", { source: "github", repo: "anthropics/claude-plugins-official" }],
]);

/** The plugins that one build takes from git, at the lockfile's commits or at new ones. */
export class Pins {
  readonly #locations: Locations;
  readonly #locked: Map<string, PluginPin>;
  readonly #toUpdate: string[];
  readonly #cache: string;
  readonly #git: GitFetcher;
  readonly #obtained = new Map<string, CachedPlugin>();
  /** By real path. A file's mode is its commit's, since not every file system keeps one. */
  readonly #isExecutable = new Map<string, boolean>();
  #userRegistry?: Registry;

  constructor(
    locations: Locations,
    env: NodeJS.ProcessEnv,
    locked: PluginPin[] = [],
    toUpdate: string[] = [],
  ) {
    this.#locations = locations;
    this.#locked = new Map(locked.map((pin) => [pin.name, pin]));
    this.#toUpdate = toUpdate;
    this.#cache = join(cacheDir(locations, env), "plugins");
    this.#git = new GitFetcher(env);
  }

  get plugins(): CachedPlugin[] {
    return [...this.#obtained.values()];
  }

  /** Gives nothing for a file that is no pinned plugin's. */
  isExecutable(real: string): boolean | undefined {
    return this.#isExecutable.get(real);
  }

  /** For a marketplace that the project's settings do not declare. Its pin then carries the address. */
  findMarketplace(id: string): GitSource {
    const name = marketOf(id);
    const pinned = [this.#locked.get(id), ...this.#locked.values()].find(
      (pin) => pin?.marketplace && marketOf(pin.name) === name,
    )?.marketplace;
    const known = this.#user.markets[name]?.source;
    // The user's own record of the same address may have the login that a pin never has.
    const url = [known?.url, pinned?.source].find(
      (each) => typeof each === "string" && withoutLogin(each) === pinned?.source,
    );
    const written = WELL_KNOWN.get(name) ?? (pinned ? { ...pinned, source: "git", url } : known);
    if (written) return marketplaceSource(written);
    throw unpinnable(
      `nothing says where its marketplace "${name}" is`,
      "Declare it in the project's settings: claude plugin marketplace add SOURCE --scope project",
    );
  }

  obtain(id: string, declared: Declared): CachedPlugin {
    const plugin = this.#obtained.get(id) ?? this.#load(id, declared);
    this.#obtained.set(id, plugin);
    for (const { path, executable } of plugin.files)
      this.#isExecutable.set(join(plugin.dir, path), executable);
    return plugin;
  }

  /** The version that Claude Code has on this machine, which need not be the pinned one. */
  installedVersion(id: string): string | undefined {
    return installOf(id, this.#user, this.#locations)?.version;
  }

  refuseUnknownUpdates(): void {
    const ids = [...this.#obtained.keys()];
    const unknown = this.#toUpdate.find((name) => !ids.some((id) => isCalled(id, name)));
    if (unknown === undefined) return;
    throw new PromoteError("usage", `--update-plugin: "${unknown}" is not a pinned plugin.`, {
      hint:
        ids.length > 0
          ? `Name one of: ${ids.join(", ")}.`
          : "This build has none. --scope project pins the plugins that the project's settings enable.",
    });
  }

  [Symbol.dispose](): void {
    this.#git[Symbol.dispose]();
  }

  #load(id: string, declared: Declared): CachedPlugin {
    if (this.#toUpdate.some((name) => isCalled(id, name))) return this.#fetch(id, declared, {});
    const locked = this.#locked.get(id);
    if (!locked || !isPinOf(declared, locked))
      return this.#fetch(id, declared, {
        installed: locked ? undefined : this.#installedCommit(id, declared),
      });
    const commits = { marketplace: locked.marketplace?.commit, plugin: locked.repository?.commit };
    return readCached(this.#cache, locked) ?? this.#fetch(id, declared, commits, locked);
  }

  #fetch(id: string, declared: Declared, commits: Commits, expected?: PluginPin): CachedPlugin {
    const { pin, index, snapshot } = fetchPlugin(id, declared, commits, this.#git);
    if (expected && describePin(pin) !== describePin(expected)) {
      throw new PromoteError(
        "plugin_mismatch",
        `Its source gives ${describePin(pin)}, and the lockfile has ${describePin(expected)}.`,
      );
    }
    return writeCached(this.#cache, pin, index, snapshot);
  }

  /** A first pin is of what its author has been trying out, if that came from the same place. */
  #installedCommit(id: string, { marketplace }: Declared): string | undefined {
    const known = this.#user.markets[marketOf(id)]?.source;
    try {
      if (marketplace && keyOf(marketplaceSource(known)) !== keyOf(marketplace)) return undefined;
    } catch (error) {
      if (hasReason(error, "plugin_unpinnable")) return undefined;
      throw error;
    }
    return installOf(id, this.#user, this.#locations)?.gitCommitSha;
  }

  /** The project scope does not depend on these records, so ones that cannot be read are no fault. */
  get #user(): Registry {
    try {
      this.#userRegistry ??= readUserRegistry(this.#locations);
    } catch (error) {
      if (!hasReason(error, "unreadable_file")) throw error;
    }
    return this.#userRegistry ?? { markets: {}, installed: {} };
  }
}

/** Everything that a pin fixes, in one line. */
export function describePin({ marketplace, repository, hash }: PluginPin): string {
  const places = [marketplace, repository].flatMap((place) =>
    place ? `${keyOf({ ...place, url: place.source })} at ${place.commit}` : [],
  );
  return `${places.join(" and ")} with ${hash}`;
}

/** A pin holds until the project names another source, branch or path. */
function isPinOf({ marketplace, plugin }: Declared, pin: PluginPin): boolean {
  const source = marketplace ?? plugin;
  const place = marketplace ? pin.marketplace : !pin.marketplace && pin.repository;
  if (!place || (source.sha ?? place.commit) !== place.commit) return false;
  return keyOf({ ...place, url: place.source }) === keyOf(source);
}

function keyOf({ url, ref, path }: GitSource): string {
  return [withoutLogin(url), ref && `#${ref}`, path && ` (${path})`].join("");
}

function isCalled(id: string, name: string): boolean {
  return name === id || `${name}@${marketOf(id)}` === id;
}
