import type { Definition } from "../../../../core/bundle/manifest.ts";
import type { BundleConfig } from "../../../leaf/bundle-config.ts";
import type { Workspace } from "../../../workspace/workspace.ts";
import type { LeafTree } from "./tree.ts";

/** The folder from which Claude Code takes the project's configuration, in place of the checkout's. */
export const STAND_IN = "project";
/** Where each scope's `.claude` is in a leaf's directory. */
export const SCOPES = { user: "home/.claude", project: `${STAND_IN}/.claude` } as const;
export const SHELL = "layout/shell";

/** What each step of a layout works with. */
export interface Site {
  workspace: Workspace;
  config: BundleConfig;
  tree: LeafTree;
  /** The paths in the project of the scripts that hooks and servers run. */
  scripts: string[];
  /** The definition that is placed without its `model:`. */
  overruled?: Definition;
  /** Set once a hook is found in which a model guards tool calls. */
  hasModelGuards: boolean;
}

export type Json = Record<string, unknown>;

export function isObject(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function mapValues(object: Json, change: (value: unknown, key: string) => unknown): Json {
  return Object.fromEntries(
    Object.entries(object).map(([key, value]) => [key, change(value, key)]),
  );
}
