import { isReservedVariable } from "../../../core/bundle/env.ts";
import { findRow } from "../../../core/claude/features/index.ts";
import type { Setting } from "../settings.ts";

/** `${NAME}` or `${NAME:-default}`, as Claude Code expands them in a server's definition. */
export const REFERENCE = /\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;

/** Names that say nothing of whose credential they hold. */
const GENERIC = /^((API|ACCESS|AUTH|BEARER|CLIENT|SECRET)_)?[A-Z]+$|[a-z]/;

/** The variables that the pool must set for hooks, servers and plugins. */
export class PoolVariables {
  /** For each, the components that read it. */
  readonly needed = new Map<string, Set<string>>();
  /** What each name stands for on this machine, so that two credentials never share one. */
  readonly #values = new Map<string, string>();

  constructor(ofSettings: Map<string, Setting>) {
    for (const [name, { value }] of ofSettings) this.#values.set(name, String(value));
  }

  /** Leaves out what a leaf has by itself, such as HOME. */
  require(name: string, by: string): void {
    if (!isReservedVariable(name) && !/^(PATH|CLAUDE_\w+)$/.test(name))
      this.needed.set(name, (this.needed.get(name) ?? new Set<string>()).add(by));
  }

  /** Names the variable that takes the place of a literal: `key` if it can, or else `OWNER_KEY`. */
  nameFor(owner: string, key: string, value: string): string {
    const prefixed = variableName(`${owner}_${key}`);
    const base = isCommon(prefixed) ? prefixed : `MCP_${prefixed}`;
    const isFree = (name: string) => (this.#values.get(name) ?? value) === value;
    const isTelling = /^[A-Z_]\w*$/.test(key) && !GENERIC.test(key) && isCommon(key);
    let name = isTelling && isFree(key) ? key : base;
    for (let number = 2; !isFree(name); number++) name = `${base}_${number}`;
    this.#values.set(name, value);
    return name;
  }
}

export function reference(name: string): string {
  return `\${${name}}`;
}

/** Not one of those that set up a shell, the network or Claude Code itself. */
function isCommon(name: string): boolean {
  return (
    findRow("variable", name)?.support.kind === "every_runtime" && !/^CLAUDE_PLUGIN_/.test(name)
  );
}

function variableName(text: string): string {
  return text
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .toUpperCase()
    .replace(/[^A-Z0-9]+/g, "_")
    .replace(/^(?=\d)/, "_");
}
