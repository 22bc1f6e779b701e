import { basename } from "node:path/posix";
import { names } from "../../../core/claude/shell/options.ts";
import { skimShell, wordsOf } from "../../../core/claude/shell/syntax.ts";
import { innerCommands, innerScript } from "../../../core/claude/shell/wrappers.ts";
import { isBuiltin } from "../../preflight/shell.ts";
import { readText, statOf } from "../disk.ts";
import type { Component, Components } from "./components.ts";
import { PLUMBING } from "./hook-names.ts";
import { asShell, type Invocation, pathsOf } from "./invocation.ts";
import { isShellScript } from "./required-programs.ts";

const NOTIFIERS = new Set(
  names(`afplay aplay canberra-gtk-play dunstify espeak ffplay growlnotify mpg123 notify-send osascript
    paplay play pw-play say spd-say terminal-notifier tput wsl-notify-send.exe`),
);
const BELL = /\\(a|0?07|x07)|\\(e|033)\]/;
/** With these, a hook refuses something, asks, or tells the model. */
const VERDICT = /\bexit\s+["$2]|decision|"continue"|additionalContext|display dialog|shell script/i;
/** What a hook of these events prints, the model reads. */
const SPEAKS_TO_MODEL = /^(SessionStart|UserPrompt)/;
const MAX_SCRIPT_BYTES = 32 * 1024;

/** Whether all that a hook does is to play a sound or show a notice, which nobody in a pod would get. */
export function onlyNotifies(
  invocation: Invocation,
  event: string,
  owner: Component,
  { scripts }: Components,
): boolean {
  const run = pathsOf(invocation).filter(({ use, root }) => use === "run" && root !== "absolute");
  const texts = run.map((path) => shellScriptAt(scripts.locate(path, owner)?.origin));
  if (texts.includes(undefined)) return false;
  const shell = [asShell(invocation), ...texts].join("\n");
  if (VERDICT.test(shell)) return false;
  const { programs, functions, writes } = effectsOf(shell);
  const own = new Set([...functions, ...run.map(({ rest }) => basename(rest))]);
  const isQuiet = (name: string) =>
    !SPEAKS_TO_MODEL.test(event) && (PLUMBING.has(name) || isBuiltin(name));
  return (
    !writes &&
    (programs.some((name) => NOTIFIERS.has(name)) || BELL.test(shell)) &&
    programs.every((name) => NOTIFIERS.has(name) || own.has(name) || isQuiet(name))
  );
}

function shellScriptAt(path: string | undefined): string | undefined {
  const stats = path ? statOf(path) : undefined;
  if (!path || !stats?.isFile() || stats.size > MAX_SCRIPT_BYTES) return undefined;
  const text = readText(path);
  return isShellScript({ path, data: Buffer.from(text) }) ? text : undefined;
}

function effectsOf(shell: string) {
  const effects = { programs: [] as string[], functions: [] as string[], writes: false };
  const add = (words: string[]) => {
    const [program = ""] = words;
    // What these run or change cannot be seen here.
    if (innerScript(words) || /^(source|\.)$/.test(program)) effects.writes = true;
    if (program === "sed" && words.some((word) => /^-(\w*i|-in-place)/.test(word)))
      effects.writes = true;
    effects.programs.push(basename(program));
    for (const { from, to } of innerCommands(words)) add(words.slice(from, to));
  };
  skimShell(shell, (node, { descend }) => {
    if (node.type === "Function") effects.functions.push(node.name.value);
    if (node.type === "Redirect" && node.operator !== "<")
      effects.writes ||= !/^(\/dev\/|\d$)/.test(node.target?.value ?? "");
    if (node.type === "Command" && node.name) add(wordsOf(node));
    descend();
  });
  return effects;
}
