import { adaptHooks, readOnlyHooks } from "./hooks.ts";
import { isObject, type Json, mapValues, SCOPES, type Site, STAND_IN } from "./site.ts";

/** In rising order of precedence. */
const FILES = [
  ["user", `${SCOPES.user}/settings.json`],
  ["project", `${SCOPES.project}/settings.json`],
  ["local", `${SCOPES.project}/settings.local.json`],
] as const;

/**
 * Writes each scope's settings, and gives those for `--settings`. All hooks move there: Claude Code
 * runs these in the checkout, and no edit to another settings file can turn them off.
 */
export async function placeSettings(site: Site): Promise<Json> {
  const { workspace, config, tree } = site;
  const hooks: Json[] = [];
  const pluginConfigs: Json[] = [];
  let confinesReads = false;
  for (const [scope, target] of FILES) {
    const path = config.manifest.claude?.settings[scope];
    const settings: Json = path ? JSON.parse(await config.text({ path })) : {};
    if (isHookMap(settings.hooks)) {
      hooks.push(adaptHooks(settings.hooks, site) as Json);
      delete settings.hooks;
    }
    if (isObject(settings.pluginConfigs)) pluginConfigs.push(settings.pluginConfigs);
    if (isObject(settings.permissions))
      confinesReads ||= Boolean(settings.permissions.blockReadsOutsideWorkingDirectories);
    tree.writeJson(target, { ...settings, pluginConfigs: undefined });
  }
  return {
    hooks: mergeHooks([...hooks, readOnlyHooks(readOnlyFolders(site))]),
    disableAllHooks: false,
    // Otherwise plan mode has the provider judge each command, and the run fails where it cannot.
    useAutoModeDuringPlan: false,
    pluginConfigs: optionsOfPlugins(pluginConfigs, site),
    autoMemoryDirectory: workspace.locate("memory"),
    permissions: accessToBundle(site, confinesReads),
  };
}

/** Anything else stays in its file, for Claude Code to judge. */
function isHookMap(value: unknown): boolean {
  return isObject(value) && Object.values(value).every(Array.isArray);
}

function mergeHooks(maps: Json[]): Json {
  const merged = new Map<string, unknown[]>();
  for (const [event, groups] of maps.flatMap(Object.entries))
    merged.set(event, [...(merged.get(event) ?? []), ...groups]);
  return Object.fromEntries(merged);
}

/** On a laptop a project's skills are in the working directory. Here they are links that leave it. */
function accessToBundle({ workspace }: Site, confinesReads: boolean): Json {
  const { dir, ownFolders } = workspace;
  const inLeaf = [STAND_IN, "config", "plugins", `${SCOPES.user}/skills`, "work/.claude/skills"];
  const folders = [
    ...inLeaf.map((folder) => `${dir}/${folder}`),
    ...ownFolders.filter((folder) => folder !== dir),
  ];
  return {
    allow: folders.map((folder) => `Read(/${folder}/**)`),
    // Only then, since the model is told of these.
    additionalDirectories: confinesReads ? folders : undefined,
  };
}

/** What the model wrote in these would be gone with the leaf, and in no patch. */
function readOnlyFolders({ workspace }: Site): [folder: string, advice: string][] {
  const { dir, cwd } = workspace;
  const memory = "Memory is read-only here. Use report_finding for what should be remembered.";
  const copy = `This is a read-only copy. To change the project, edit the same path under ${cwd}.`;
  return [
    [workspace.locate("memory"), memory],
    [`${dir}/${SCOPES.user}/agent-memory`, memory],
    [`${dir}/${SCOPES.project}/agent-memory*`, memory],
    [`${dir}/${STAND_IN}`, copy],
  ];
}

/** A plugin that is given by its folder is NAME@inline, whichever marketplace it came from. */
function optionsOfPlugins(scopes: Json[], site: Site): Json {
  const entries = (site.config.manifest.claude?.plugins ?? []).flatMap(({ name, id }) => {
    const configs = scopes.map((scope) => scope[id]).filter(isObject);
    const options = Object.assign({}, ...configs.map((each) => each.options));
    const merged = { ...Object.assign({}, ...configs), options: withPoolValues(options, site) };
    return configs.length > 0 ? [[`${name}@inline`, merged]] : [];
  });
  return Object.fromEntries(entries);
}

/** A sensitive option travels as `${NAME}`, which Claude Code would hand to a hook as it is. */
function withPoolValues(options: Json, { workspace }: Site): Json {
  return mapValues(options, (value) =>
    typeof value === "string"
      ? value.replace(/\$\{(\w+)\}/g, (text, name) => workspace.poolVariables.get(name) ?? text)
      : value,
  );
}
