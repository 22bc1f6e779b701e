import type { BundleEnv } from "../../core/bundle/env.ts";
import type { Manifest } from "../../core/bundle/manifest.ts";
import { isShared } from "../../core/bundle/paths.ts";
import { digestOf } from "../../core/digest.ts";
import { type CopyFile, identityOf } from "../../core/sandbox/copy.ts";

/**
 * The hash of all in a bundle that its start check depends on, or nothing if it needs no such check.
 * Two revisions that differ only in prose have the same key, so the second is not checked again.
 */
export function startKeyOf(
  { programs = [], claude }: Manifest,
  files: CopyFile[],
  env: BundleEnv = {},
): string | undefined {
  if (!claude) {
    const variables = Object.keys(env).filter((name) => env[name] === null);
    if (programs.length + variables.length === 0) return undefined;
    return digestOf(JSON.stringify([programs, variables, env.PATH]));
  }
  const { settings, mcpServers, plugins } = claude;
  const definitions = new Set([...Object.values(settings), mcpServers]);
  // A server or a hook may load any shared file, a skill's scripts too.
  const inputs = files.filter(
    ({ path }) => definitions.has(path) || (isShared(path) && !isProse(path)),
  );
  const described = [programs, env, settings, mcpServers, plugins, inputs.map(identityOf)];
  return digestOf(JSON.stringify(described));
}

function isProse(path: string): boolean {
  return /\.md$/i.test(path);
}
