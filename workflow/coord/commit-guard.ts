import {
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname, join, resolve } from "node:path";
import { messageOf, PromoteError } from "../../core/error.ts";
import { git } from "../git.ts";
import { HOOK_NAME, hookCommand } from "./hook-command.ts";

/** `manual` is for a hooks folder that is committed, or shared with other repositories. */
export type GuardState = "installed" | "absent" | "manual" | "no_repository";

const SHELL_SHEBANG = /^#!.*\b(?:ba|da|z)?sh\b.*\n/;
const MOVED = ".before-promote";
const WRAPPER = `#!/bin/sh\n[ ! -x "$0${MOVED}" ] || exec "$0${MOVED}" "$@"\n`;

export function guardLine(): string {
  return `git diff --cached --name-only --no-renames -z | ${hookCommand("pre-commit")} || exit 1`;
}

/** Adds the guard to the pre-commit hook or removes it. A hook that is there keeps running. */
export async function setCommitGuard(root: string, wanted: boolean): Promise<GuardState> {
  const { state, file, ours } = await findCommitGuard(root);
  if (!ours) return state;
  if (state === "installed") remove(file);
  if (wanted) add(file);
  return wanted ? "installed" : "absent";
}

export async function findCommitGuard(
  root: string,
): Promise<{ state: GuardState; file: string; ours: boolean }> {
  if (!existsSync(join(root, ".git"))) return { state: "no_repository", file: "", ours: false };
  const paths = await git(root, ["rev-parse", "--git-common-dir", "--git-path", "hooks"]).catch(
    (error) => {
      const message = `Git cannot use the repository in ${root}: ${messageOf(error)}`;
      throw new PromoteError("unreadable_file", message, { hint: "Make `git status` work there." });
    },
  );
  const [common = "", hooks = ""] = paths.split("\n").map((path) => resolve(root, path));
  const ours = hooks === join(common, "hooks") && !stat(hooks)?.isSymbolicLink();
  const file = join(hooks, "pre-commit");
  if (existsSync(file) && read(file).includes(HOOK_NAME)) {
    return { state: "installed", file, ours: ours && !stat(file)?.isSymbolicLink() };
  }
  return { state: ours ? "absent" : "manual", file, ours };
}

/** A shell script gets one more line, since it may depend on its name. Others are moved aside. */
function add(file: string): void {
  const found = stat(file);
  const editable = found?.isFile() && found.mode & 0o100 && SHELL_SHEBANG.test(read(file));
  if (!editable) {
    mkdirSync(dirname(file), { recursive: true });
    if (found) renameSync(file, file + MOVED);
    writeFileSync(file, WRAPPER, { mode: 0o755 });
  }
  const line = Buffer.from(guardLine()).toString("latin1");
  const script = read(file).replace(SHELL_SHEBANG, (shebang) => `${shebang}${line}\n`);
  writeFileSync(file, script, "latin1");
}

function remove(file: string): void {
  const lines = read(file).split("\n");
  const rest = lines.filter((line) => !line.includes(HOOK_NAME)).join("\n");
  if (rest !== WRAPPER) writeFileSync(file, rest, "latin1");
  else if (stat(file + MOVED)) renameSync(file + MOVED, file);
  else rmSync(file);
}

/** As Latin-1, every byte survives being written back. */
function read(file: string): string {
  return readFileSync(file, "latin1");
}

function stat(path: string) {
  return lstatSync(path, { throwIfNoEntry: false });
}
