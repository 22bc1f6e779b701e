import type { PluginPin } from "../../../core/lockfile.ts";
import { catalogSchema, entryIn, sourceFolder } from "../plugin-registry.ts";
import type { Commit, GitFetcher } from "./git-fetcher.ts";
import { hashOf, indexOf } from "./plugin-cache.ts";
import { fileOf, type Snapshot, snapshotOf } from "./snapshot.ts";
import { type GitSource, pathInside, pluginSource, unpinnable, withoutLogin } from "./sources.ts";

/** How the project names a plugin: by a marketplace in git, or by an entry of its own. */
export type Declared =
  { marketplace: GitSource; plugin?: undefined } | { marketplace?: undefined; plugin: GitSource };

/** The commits to fetch. Where one is not given, it is the newest. */
export interface Commits {
  marketplace?: string;
  plugin?: string;
  /** What Claude Code records: the commit of whichever repository holds the files. */
  installed?: string;
}

const CATALOG = ".claude-plugin/marketplace.json";

/** Fetches a plugin, and gives it with the pin that describes it. */
export function fetchPlugin(id: string, declared: Declared, commits: Commits, git: GitFetcher) {
  const { snapshot, entry, ...places } = declared.marketplace
    ? fromMarketplace(id, declared.marketplace, commits, git)
    : { ...fromOwnRepository(declared.plugin, commits, git), entry: undefined };
  const index = indexOf(snapshot, entry);
  const pin: PluginPin = { name: id, ...places, hash: hashOf(index) };
  return { pin, index, snapshot };
}

function fromMarketplace(id: string, source: GitSource, commits: Commits, git: GitFetcher) {
  let commit = git.fetch(source, commits.marketplace);
  let listed = readEntry(id, commit, source);
  if (commits.installed && typeof listed.entry.source === "string") {
    commit = git.fetch(source, commits.installed);
    listed = readEntry(id, commit, source);
  }
  const { entry, pluginRoot } = listed;
  const marketplace = placeOf(source, commit);
  if (typeof entry.source !== "string") {
    const own = fromOwnRepository(pluginSource(entry.source), commits, git);
    // Its URL may hold a token.
    return { ...own, marketplace, entry: { ...entry, source: undefined } };
  }
  const folder = sourceFolder(entry.source, pluginRoot);
  if (!folder) throw unpinnable('its source must start with "./", or be a name under pluginRoot');
  // Claude Code starts at the repository's top, wherever the catalog is, and follows links within it.
  return { marketplace, entry, snapshot: snapshotOf(commit, ".", pathInside(folder)) };
}

function fromOwnRepository(
  source: GitSource,
  commits: Commits,
  git: GitFetcher,
): { repository: PluginPin["repository"]; snapshot: Snapshot } {
  const commit = git.fetch(source, source.sha ?? commits.plugin ?? commits.installed);
  return { repository: placeOf(source, commit), snapshot: snapshotOf(commit, source.path) };
}

function readEntry(id: string, commit: Commit, { url, path = CATALOG }: GitSource) {
  const where = `${withoutLogin(url)} at ${commit.id.slice(0, 12)}`;
  const data = fileOf(commit, path);
  if (!data) throw unpinnable(`${where} has no ${path}`, "Correct the marketplace's source.");
  const catalog = parseCatalog(data);
  if (!catalog) throw unpinnable(`the ${path} of ${where} is not JSON with a list of plugins`);
  const entry = entryIn(catalog, id);
  if (!entry) throw unpinnable(`${where} does not list it`, "Correct its name in enabledPlugins.");
  return { entry, pluginRoot: catalog.metadata?.pluginRoot };
}

function parseCatalog(data: Buffer) {
  try {
    return catalogSchema.parse(JSON.parse(new TextDecoder().decode(data)));
  } catch {
    return undefined;
  }
}

function placeOf({ url, ref, path }: GitSource, { id }: Commit) {
  return { source: withoutLogin(url), ref, path, commit: id };
}
