import { type ToolDefinition, truncateLine } from "@earendil-works/pi-coding-agent";
import * as z from "zod";
import { DEFAULT_TIMEOUT_SECONDS } from "../../../workspace/run-script.ts";
import type { LeafContext } from "../leaf-context.ts";
import { textTool } from "./define.ts";

// Pi's versions of these four search, or spill output to, the harness's own disk.

const GREP = `limit=$1 glob=$2 syntax=$3 path=$4; shift 4
if command -v rg >/dev/null; then
  [ "$syntax" = -E ] && syntax=
  rg -nH --no-heading --hidden \${glob:+-g "$glob"} -g '!.git' $syntax "$@" -- "$path"
else
  find -H "$path" -name .git -prune -o -type f -name "\${glob:-*}" -exec grep -nH $syntax "$@" {} +
fi 2>&1 | head -n "$limit"`;

const FIND = `cd "$3" || exit
if command -v rg >/dev/null; then rg --files --hidden --sort path -g "$2" -g '!.git'
else find . -name .git -prune -o -type f -path "*/$(printf %s "$2" | sed 's|\\*\\*/|*|g')" -print | cut -c 3-
fi 2>&1 | head -n "$1"`;

const LS = `[ -e "$2" ] || { echo "There is no $2." && exit 1; }
ls -1ApL "$2" 2>/dev/null | head -n "$1"`;

const MAX_PATH = 4096;

const path = z.string().default(".").describe("Defaults to the working directory.");
const limit = (count: number) =>
  z.int().min(1).max(10_000).default(count).describe("The most lines to give.");

const BASH_INPUT = {
  command: z.string(),
  timeout: z
    .number()
    .positive()
    .max(86_400)
    .default(DEFAULT_TIMEOUT_SECONDS)
    .describe("In seconds."),
};

const GREP_INPUT = {
  pattern: z.string().describe("A regular expression."),
  path,
  glob: z.string().default("").describe("Search only the files that match, such as *.ts."),
  ignoreCase: z.boolean().default(false),
  literal: z.boolean().default(false).describe("The pattern is plain text."),
  context: z.int().min(0).max(100).default(0).describe("Lines to show around each match."),
  limit: limit(200),
};

export function shellTools({ workspace, denied }: LeafContext): ToolDefinition[] {
  const readable = (path: string) => {
    denied.checkPath("Read", path);
    return workspace.resolve(path);
  };
  /** `pathsIn` gives the files that a line of the output may be about. */
  const list = async (
    script: string,
    most: number,
    args: string[],
    pathsIn: (line: string) => string[],
  ) => {
    const { exitCode, output } = await workspace.run(script, { args: [String(most + 1), ...args] });
    if (exitCode !== 0) throw new Error(output);
    const lines = output.trimEnd().split("\n");
    const shown = lines
      .slice(0, most)
      .filter((line) => pathsIn(line).every((path) => denied.mayRead(path)))
      .map((line) => truncateLine(line.replace(`${workspace.cwd}/`, "")).text);
    if (lines.length > most) shown.push(`[There are more than ${most} lines.]`);
    return shown.join("\n") || "Nothing found.";
  };
  return [
    textTool(
      "bash",
      "Runs a shell command, and gives the last 50 KB of its stdout and stderr. Each command starts afresh in the working directory.",
      BASH_INPUT,
      async ({ command, timeout }) => {
        denied.checkCommand(command);
        const { exitCode, output } = await workspace.run(command, { timeoutSeconds: timeout });
        if (exitCode !== 0) throw new Error(`${output}\nThe command exited with ${exitCode}.`);
        return output || "(no output)";
      },
    ),
    textTool("grep", "Searches files, and gives the matching lines.", GREP_INPUT, (input) => {
      const flags = [
        ...(input.ignoreCase ? ["-i"] : []),
        ...(input.context ? [`-C${input.context}`] : []),
      ];
      const where = [input.glob, input.literal ? "-F" : "-E", readable(input.path)];
      return list(GREP, input.limit, [...where, ...flags, "-e", input.pattern], filesOfMatch);
    }),
    textTool(
      "find",
      "Finds files by a glob, such as *.ts or src/**/*.json, and gives their paths below `path`.",
      { pattern: z.string(), path, limit: limit(1000) },
      (input) =>
        list(FIND, input.limit, [input.pattern, readable(input.path)], (line) => [
          `${input.path || "."}/${line}`,
        ]),
    ),
    textTool("ls", "Lists a directory. Folders end in /.", { path, limit: limit(500) }, (input) =>
      list(LS, input.limit, [readable(input.path)], () => [input.path]),
    ),
  ];
}

/** A match is `path:12:text`, and a line around it `path-11-text`. Paths and text can hold such marks too. */
function filesOfMatch(line: string): string[] {
  const marks = line.slice(0, MAX_PATH).matchAll(/(?<=.)(?=([:-])\d+\1)/g);
  return Array.from(marks, ({ index }) => line.slice(0, index));
}
