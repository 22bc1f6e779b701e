import { join } from "node:path";
import { statOf } from "../resolve/disk.ts";
import type { Warning } from "../resolve/findings.ts";
import { type Document, decoded, isUtf16, pathsAndFolders } from "./document.ts";
import type { Examined, HomePath } from "./facts.ts";
import { onePerCause } from "./repeats.ts";

/** Homes that manuals and Dockerfiles write about, whoever reads them. */
const ANYBODYS_HOME = /^\/(root|(Users|home)\/(user(name)?|me|runner|node|app|ubuntu|vscode))$/;
const COMMENT_LINE = /(^|\n)[ \t]*(#|\/\/)[^\n]*$/;

/** Paths into this machine's home, which a sandbox does not have. */
export function laptopPaths(files: Examined[], home: string): Warning[] {
  const naming = files.filter(({ facts }) => facts.homePaths);
  if (naming.length === 0) return [];
  const present = pathsAndFolders(files);
  const findings = naming.flatMap(({ file: { path, origin }, facts: { homePaths = [] } }) =>
    homePaths.flatMap(({ start, rest, line }) => {
      const isHere = () => statOf(join(home, rest)) !== undefined;
      const isLost = /^[~$]/.test(start)
        ? isNeededFromHome(rest, !path.endsWith(".md"), present) && isHere()
        : !ANYBODYS_HOME.test(home) || isHere();
      if (!isLost) return [];
      return { code: "laptop_path" as const, subject: start + rest, origin, line, cause: rest };
    }),
  );
  return onePerCause(findings);
}

export function homePathsIn(document: Document, home: string): HomePath[] {
  const starts = ["~", "$HOME", "$" + "{HOME}", ...(home.length > 1 ? [home] : [])].map(
    (start) => `${start}/`,
  );
  if (document.isBinary || !starts.some((start) => document.file.data.includes(start))) return [];
  const escaped = starts.map((start) =>
    Buffer.from(start)
      .toString("latin1")
      .replace(/[^\w/]/g, "\\$&"),
  );
  const pattern = new RegExp(
    `(?<![\\w./])(${escaped.join("|")})([\\w.@/\\x80-\\xff-]{1,200})`,
    "g",
  );
  const { text, isMarkdown } = document;
  return [...text.matchAll(pattern)].flatMap(({ 1: lead = "", 2: tail = "", index }) => {
    if (!isMarkdown && COMMENT_LINE.test(text.slice(Math.max(0, index - 200), index))) return [];
    const { line } = document.at(index);
    return { start: decoded(lead), rest: decoded(tail).replace(/\.$/, ""), line };
  });
}

/** Whether a path under `~` is likely to be relied on, and is not in a leaf's home. */
function isNeededFromHome(rest: string, isScript: boolean, present: Set<string>): boolean {
  const [, folder, within] =
    /^\.claude\/(skills|commands|agents|plugins)\/(\w.*?)\/?$/.exec(rest) ?? [];
  // A leaf's ~/.claude has links to the bundle's folders, but for its plugins.
  if (folder === "plugins") return within?.includes("/") ?? false;
  if (folder) return !present.has(`${folder === "commands" ? "prompts" : folder}/${within}`);
  if (/^\.(claude|cache)\b/.test(rest)) return false;
  // Prose mostly talks about a tool's dot-folder, and every home may have a ~/Downloads.
  return (isScript || !rest.startsWith(".")) && /\w[./]\w/.test(rest);
}

/** Files travel verbatim, and some ways of saving one make it useless in a Linux pod. */
export function encodingProblems(files: Examined[]): Warning[] {
  return onePerCause(
    files.flatMap(({ file: { path, origin }, facts: { encodingProblem: detail } }) =>
      detail ? { code: "bad_encoding" as const, subject: path, origin, detail, cause: detail } : [],
    ),
  );
}

export function encodingProblemOf({ file: { path, data } }: Document): string | undefined {
  const start = data.toString("latin1", 0, 256);
  if (isUtf16(start) && path.endsWith(".md"))
    return "is UTF-16, which Claude Code cannot read either";
  if (start.startsWith("\xef\xbb\xbf#!")) return "has a byte order mark before its #! line";
  return /^#![^\n]*\r\n/.test(start) ? "has a carriage return in its #! line" : undefined;
}
