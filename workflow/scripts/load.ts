import { readFileSync, realpathSync, statSync } from "node:fs";
import { join, parse as parsePath, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { parse } from "acorn";
import { messageOf, PromoteError } from "../../core/error.ts";
import { namesIn } from "../project.ts";
import { compileClaudeScript, findMeta } from "./claude-dialect.ts";
import type { Script, ScriptDir } from "./script.ts";

/** Loads a script by its path, or by its name from the first of `dirs` that has it. */
export async function loadScript(reference: string, dirs: ScriptDir[]): Promise<Script> {
  const path = realpathSync(findScript(reference, dirs));
  try {
    const { source, meta } = read(path);
    const name = meta?.name ?? parsePath(path).name;
    if (!meta) return { name, path, run: await importScript(path) };
    const load = (nested: string) => loadScript(nested, dirs);
    return { name, path, expectsProject: true, run: compileClaudeScript(path, source, meta, load) };
  } catch (error) {
    const hint = /Unexpected token 'export'|outside a module/.test(messageOf(error))
      ? 'Name it .mjs, or set "type": "module" in package.json.'
      : undefined;
    const message = `Cannot load ${path}: ${messageOf(error)}`;
    throw new PromoteError("script_invalid", message, { hint, cause: error });
  }
}

export function findScript(reference: string, dirs: ScriptDir[]): string {
  return isFile(reference) ? resolve(reference) : findByName(reference, dirs);
}

async function importScript(path: string): Promise<Script["run"]> {
  const { default: workflow } = await import(pathToFileURL(path).href);
  if (typeof workflow !== "function") throw new Error("its default export is not a function");
  return async (context) => workflow({ ...context, args: context.args ?? {} });
}

function read(path: string) {
  // Node strips the types from these itself.
  if (/\.m?ts$/.test(path)) return { source: "" };
  const source = new TextDecoder().decode(readFileSync(path));
  const options = { ecmaVersion: "latest", sourceType: "module" } as const;
  return {
    source,
    meta: findMeta(parse(source, { ...options, allowReturnOutsideFunction: true })),
  };
}

/**
 * Claude Code knows a script by `meta.name`, which need not be its file's name. A plugin's name may
 * be left out where no other plugin has such a script.
 */
function findByName(name: string, dirs: ScriptDir[]): string {
  const known: string[] = [];
  const inPlugins: string[] = [];
  for (const { path, plugin } of dirs) {
    const files = isFile(path) ? [path] : namesIn(path).map((file) => join(path, file));
    const scripts = files
      .filter((file) => /\.m?[jt]s$/.test(file))
      .sort()
      .map(describe);
    const prefix = plugin ? `${plugin}:` : "";
    const found =
      scripts.find((script) => prefix + script.name === name) ??
      scripts.find((script) => prefix + parsePath(script.path).name === name);
    if (found) return found.path;
    known.push(...scripts.map((script) => prefix + script.name));
    inPlugins.push(...scripts.filter((script) => script.name === name).map((each) => each.path));
  }
  const [only, ...more] = inPlugins;
  if (only && more.length === 0) return only;
  const others = known.length > 0 ? ` The named ones are: ${known.join(", ")}.` : "";
  throw new PromoteError("script_not_found", `There is no script "${name}".${others}`);
}

function describe(path: string): { name: string; path: string } {
  try {
    return { path, name: read(path).meta?.name ?? parsePath(path).name };
  } catch {
    // A broken script must not hide the others, and is reported when it is the one asked for.
    return { path, name: parsePath(path).name };
  }
}

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() ?? false;
}
