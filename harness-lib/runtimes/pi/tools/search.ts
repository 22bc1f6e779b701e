import { posix } from "node:path";
import { type ToolDefinition, truncateLine } from "@earendil-works/pi-coding-agent";
import * as z from "zod";
import { MiB } from "../../../../core/bundle/limits.ts";
import { library } from "../../../../core/sandbox/leaf-shell.ts";
import type { LeafContext } from "../leaf-context.ts";
import { textTool } from "./define.ts";
import { selectFiles } from "./globs.ts";

// Pi's versions of these tools search the harness's own disk.

const SCRIPT = library("search.sh");
/** What comes from the pod, and what is left for the model once long lines are cut. */
const MAX_FETCHED_BYTES = 4 * MiB;
const MAX_SHOWN_LENGTH = 128 * 1024;
const MAX_PATH = 4096;

const path = z.string().default(".").describe("Defaults to the working directory.");
const limit = (count: number) =>
  z.int().min(1).max(10_000).default(count).describe("The most lines to give.");

const GREP_INPUT = z.object({
  pattern: z.string().describe("A regular expression."),
  path,
  glob: z.string().default("").describe("Search only the files that match, such as *.ts."),
  ignoreCase: z.boolean().default(false),
  literal: z.boolean().default(false).describe("The pattern is plain text."),
  context: z.int().min(0).max(100).default(0).describe("Lines to show around each match."),
  limit: limit(200),
});
const FIND_INPUT = z.object({ pattern: z.string(), path, limit: limit(1000) });
const LIST_INPUT = z.object({ path, limit: limit(500) });

interface Search {
  /** A function of search.sh, and what it takes. */
  name: "search_grep" | "search_find" | "search_list";
  args: string[];
  limit: number;
  /** Gives a line as the model is to see it, or nothing if it is about a file that is denied. */
  present(line: string): string | undefined;
}

export function searchTools(leaf: LeafContext): ToolDefinition[] {
  return [grepTool(leaf), findTool(leaf), listTool(leaf)];
}

function grepTool(leaf: LeafContext): ToolDefinition {
  const description =
    "Searches files, and gives the matching lines. A folder that git ignores is searched only if it is the `path`.";
  return textTool("grep", description, GREP_INPUT, (input) => {
    const root = readable(leaf, input.path);
    const { folder, include, exclude, globs } = selectFiles(input.glob, root, leaf.workspace);
    const flags = [
      ...(input.literal ? ["-F"] : []),
      ...(input.ignoreCase ? ["-i"] : []),
      ...(input.context ? [`-C${input.context}`] : []),
    ];
    return search(leaf, {
      name: "search_grep",
      args: [root, folder, include, exclude, globs.join("\n"), input.pattern, ...flags],
      limit: input.limit,
      present(line) {
        const absolute = line.startsWith("./") ? posix.join(folder, "/") + line.slice(2) : line;
        const mayShow = filesOfMatch(absolute)
          .filter((file) => file.length >= folder.length)
          .every((file) => leaf.denied.mayRead(file));
        return mayShow ? fromWorkingDirectory(leaf, absolute) : undefined;
      },
    });
  });
}

function findTool(leaf: LeafContext): ToolDefinition {
  const description =
    "Finds files by a glob, such as *.ts or src/**/*.json, and gives their paths.";
  return textTool("find", description, FIND_INPUT, (input) => {
    const root = readable(leaf, input.path);
    const { folder, depth, include, exclude } = selectFiles(input.pattern, root, leaf.workspace);
    return search(leaf, {
      name: "search_find",
      args: [root, folder, String(depth), include, exclude],
      limit: input.limit,
      present(line) {
        const file = posix.join(folder, line);
        return leaf.denied.mayRead(file) ? fromWorkingDirectory(leaf, file) : undefined;
      },
    });
  });
}

function listTool(leaf: LeafContext): ToolDefinition {
  return textTool("ls", "Lists a directory. Folders end in /.", LIST_INPUT, (input) =>
    search(leaf, {
      name: "search_list",
      args: [readable(leaf, input.path)],
      limit: input.limit,
      present: (line) => fromWorkingDirectory(leaf, line),
    }),
  );
}

/** Gives the first results, and says so if there are more, or if the search had trouble. */
async function search({ workspace }: LeafContext, { name, args, limit, present }: Search) {
  const { exitCode, output } = await workspace.run(SCRIPT, {
    args: [name, String(limit + 1), String(MAX_FETCHED_BYTES), ...args],
    outputBytes: MAX_FETCHED_BYTES + MiB,
  });
  if (exitCode !== 0) throw new Error(output.trim());
  const lines = output.split("\n");
  // What follows the last line break is a line that the limit on bytes has cut.
  const wasCut = lines.pop() !== "";
  const complaints = lines.slice(0, lines.indexOf("")).join("\n");
  const found = lines.slice(lines.indexOf("") + 1);
  if (found.length === 0 && complaints) {
    throw new Error(`Nothing was found, and the search reported:\n${complaints}`);
  }

  const shown: string[] = [];
  let length = 0;
  let taken = 0;
  for (; taken < Math.min(found.length, limit) && length < MAX_SHOWN_LENGTH; taken++) {
    const line = present(found[taken] ?? "");
    if (line === undefined) continue;
    const { text } = truncateLine(line);
    shown.push(text);
    length += text.length + 1;
  }
  if (taken < found.length || wasCut) {
    shown.push(`[There are more than ${taken} lines, and these are the first. Narrow the search.]`);
  }
  if (complaints) shown.push(`[This may be incomplete. The search reported:\n${complaints}]`);
  return shown.join("\n") || "Nothing found.";
}

function readable({ denied, workspace }: LeafContext, path: string): string {
  denied.checkPath("Read", path);
  return workspace.resolve(path);
}

function fromWorkingDirectory({ workspace }: LeafContext, line: string): string {
  return line.startsWith(`${workspace.cwd}/`) ? line.slice(workspace.cwd.length + 1) : line;
}

/**
 * A match is `path:12:text`, a line around it `path-11-text`, and a remark on a binary file
 * `path: text`. Paths and text can hold such marks too.
 */
function filesOfMatch(line: string): string[] {
  const marks = line.slice(0, MAX_PATH).matchAll(/(?<=.)(?=([:-])\d+\1|: (WARNING|binary))/g);
  return Array.from(marks, ({ index }) => line.slice(0, index));
}
