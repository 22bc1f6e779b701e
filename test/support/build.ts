import { mkdirSync, symlinkSync } from "node:fs";
import { dirname } from "node:path";
import { buildBundle } from "../../cli/build-bundle.ts";
import { laptop } from "./laptop.ts";

/** Stands in a tree of files for a symbolic link. The target is spelled like the tree's paths. */
export const link = (target: string) => ({ linkTo: target });

/** A laptop whose tree may hold links, and objects that are written as JSON. */
export function untidyLaptop(tree: Record<string, unknown>, env = {}) {
  const user = laptop({}, env);
  for (const [name, value] of Object.entries(tree)) {
    if (value.linkTo) {
      mkdirSync(dirname(user.path(name)), { recursive: true });
      symlinkSync(user.path(value.linkTo), user.path(name));
    } else if (typeof value === "string" || Buffer.isBuffer(value)) user.write({ [name]: value });
    else user.write({ [name]: JSON.stringify(value).replaceAll('"~/', `"${user.home}/`) });
  }
  return {
    ...user,
    /** Builds in this process, which is many times quicker than the CLI. */
    build(options = {}) {
      const built = buildBundle({ project: user.project, ...options }, user.env);
      const { files, dropped } = built.configuration;
      return {
        ...built,
        manifest: built.bundle.manifest,
        paths: files.map(({ path }) => path).sort(),
        file: (path: string) => files.find((file) => file.path === path),
        dropped: dropped.map(({ name, reason }) => `${name} ${reason}`).sort(),
        warned: (code: string) =>
          built.warnings.filter((row) => row.code === code).map((row) => row.subject),
      };
    },
  };
}

export const build = (tree: Record<string, unknown>, options = {}) =>
  untidyLaptop(tree).build(options);

export function agent(name: string, more = "") {
  return `---\nname: ${name}\ndescription: The ${name} agent\n${more}---\nAct.\n`;
}

export const CACHE = "~/.claude/plugins/cache/market";

/** Installs and enables plugins of a git marketplace, each at version 1.1.0. */
export function installed(plugins: Record<string, Record<string, unknown>>, entries = {}) {
  const names = Object.keys(plugins);
  const byId = (value) => Object.fromEntries(names.map((name) => [`${name}@market`, value(name)]));
  const location = "~/.claude/plugins/marketplaces/market";
  return {
    "~/.claude/settings.json": { enabledPlugins: byId(() => true) },
    "~/.claude/plugins/installed_plugins.json": {
      version: 2,
      plugins: byId((name) => [
        { scope: "user", version: "1.1.0", installPath: `${CACHE}/${name}/1.1.0` },
      ]),
    },
    "~/.claude/plugins/known_marketplaces.json": {
      market: {
        source: { source: "github", repo: "example/market" },
        installLocation: location,
        lastUpdated: "2026-01-01T00:00:00Z",
      },
    },
    [`${location}/.claude-plugin/marketplace.json`]: {
      name: "market",
      owner: { name: "example" },
      plugins: names.map((name) => ({ name, source: `./${name}`, ...entries[name] })),
    },
    ...Object.fromEntries(
      names.flatMap((name) =>
        Object.entries(plugins[name]).map(([path, data]) => [
          `${CACHE}/${name}/1.1.0/${path}`,
          data,
        ]),
      ),
    ),
  };
}
