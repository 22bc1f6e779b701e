import { join } from "node:path";
import { shellQuote } from "../../core/shell-quote.ts";

/** The build puts the hook beside the CLI's own files. Its name marks our entries in settings. */
export const HOOK_NAME = "promote-coord-hook.cjs";

export const WRITE_TOOLS = ["Write", "Edit", "MultiEdit", "NotebookEdit"];

/** Shell that runs the hook, and does nothing once promote is uninstalled. */
export function hookCommand(...args: string[]): string {
  const hook = quote(join(import.meta.dirname, HOOK_NAME));
  return `{ [ ! -f ${hook} ] || ${[quote(process.execPath), hook, ...args].join(" ")}; }`;
}

/** An entry for one event under `hooks` in Claude Code's settings. */
export function hookEntry(event: string) {
  const matcher = event === "PreToolUse" ? WRITE_TOOLS.join("|") : undefined;
  return { matcher, hooks: [{ type: "command", command: hookCommand() }] };
}

export function quote(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : shellQuote(word);
}
