import { basename } from "node:path/posix";
import { piecesOf } from "../../core/claude/entry.ts";
import { isShell, mayHoldShell } from "../../core/claude/markdown.ts";
import type { Warning } from "../resolve/findings.ts";
import type { Document } from "./document.ts";
import type { Examined } from "./facts.ts";
import { programsIn, type Use } from "./shell.ts";

/** A program that the bundle runs, and the first place in each file that does. */
export type Programs = Map<string, { origin: string; line: number }[]>;

const SHEBANG = /^#! ?(\S{1,200})(?: +(?:-\S{1,20} +|\w{1,40}=\S{0,80} +){0,4}([\w.+-]{1,40}))?/;
const PLACEHOLDER =
  /^(your|my|some)[-_]|^(run|do|get|check|handle)_|^(foo|bar|cmd\d?|command\d|etc|or|and|the)$/;

/** Takes programs from shebangs and the command position of shell code, and never from prose. */
export function findPrograms(files: Examined[]): Programs {
  const programs: Programs = new Map();
  const functions = new Set(files.flatMap(({ facts }) => facts.functions ?? []));
  for (const { file, facts } of files) {
    for (const { name, line } of facts.uses ?? []) {
      if (functions.has(name) || PLACEHOLDER.test(name)) continue;
      const places = programs.get(name) ?? [];
      places.push({ origin: file.origin, line });
      programs.set(name, places);
    }
  }
  return programs;
}

export function missingPrograms(programs: Programs, present: ReadonlySet<string>): Warning[] {
  return [...programs]
    .filter(([name]) => !present.has(name))
    .sort(([, a], [, b]) => b.length - a.length)
    .map(([subject, [first, ...others]]) => ({
      code: "missing_binary",
      subject,
      ...first,
      also: others.length > 0 ? others.map((place) => ({ subject, ...place })) : undefined,
    }));
}

/** The functions that a document's shell code defines, and the programs that it runs. */
export function scriptOf(document: Document) {
  const pieces = shellOf(document).map(({ text, offset }) => ({ ...programsIn(text), offset }));
  const commands = pieces.flatMap(({ uses, offset }) =>
    uses.map((use) => ({ name: use.name, offset: offset + use.offset })),
  );
  const functions = pieces.flatMap((piece) => piece.functions);
  const firstUses = new Map<string, { name: string; line: number }>();
  for (const { name, offset } of [...interpreterOf(document.text), ...commands]) {
    if (!firstUses.has(name)) firstUses.set(name, { name, line: document.at(offset).line });
  }
  return { functions, uses: [...firstUses.values()] };
}

export function interpreterOf(text: string): Use[] {
  const [, path = "", argument] = SHEBANG.exec(text) ?? [];
  const name = basename(path) === "env" ? argument : basename(path);
  return name && path.startsWith("/") ? [{ name, offset: 0 }] : [];
}

function shellOf(document: Document): { text: string; offset: number }[] {
  const { file, text } = document;
  const interpreter = interpreterOf(text)[0]?.name ?? "";
  if (/^(ba|z|da)?sh$/.test(interpreter) || /\.(ba)?sh$/.test(file.path)) {
    return [{ text, offset: 0 }];
  }
  if (!document.isMarkdown || !mayHoldShell(text)) return [];
  return document.blocks.flatMap((block) => {
    if (isShell(block) || block.language === "!")
      return [{ ...block, text: typedLines(block.text) }];
    if (block.language !== undefined || !block.text.includes("!`")) return [];
    return piecesOf(block.text)
      .filter(({ kind }) => kind === "command")
      .map(({ text, offset }) => ({ text, offset: block.offset + offset }));
  });
}

/** In a transcript, only the lines after a prompt are commands. The rest is blanked, in place. */
function typedLines(text: string): string {
  if (!/^[ \t]{0,16}\$ /m.test(text)) return text;
  const lines = text.split("\n");
  const typed = (line: string) => /^[ \t]{0,16}\$ /.test(line);
  return lines
    .map((line) =>
      typed(line) ? line.replace("$", " ").replace(/\\(\r?)$/, " $1") : " ".repeat(line.length),
    )
    .join("\n");
}
