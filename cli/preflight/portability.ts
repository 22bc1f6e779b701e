import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Warning } from "../resolve/findings.ts";
import { type Document, decoded, isUtf16 } from "./document.ts";

const HOME_PATH = /(?:~|\$HOME|\$\{HOME\})\/|\/Users\/|\/home\/|C:\\Users\\/;
const ANYBODY =
  /^.{0,3}(Users|home).(user(name)?|you(r\w*)?|me|name|runner|node|app(user)?|ubuntu|vscode|Shared)\b/i;

/** Paths that lead somewhere on a laptop, and nowhere in a sandbox. One warning for each file. */
export function laptopPaths(documents: Document[], home: string): Warning[] {
  const ownHome = Buffer.from(`${home}/`)
    .toString("latin1")
    .replace(/[^\w/]/g, "\\$&");
  const starts = home.length > 1 ? `${ownHome}|${HOME_PATH.source}` : HOME_PATH.source;
  const pattern = new RegExp(`(${starts})([\\w.@/\\\\\\x80-\\xff-]{1,200})`, "g");
  return documents.flatMap((document) => {
    for (const match of document.text.matchAll(pattern)) {
      if (/[\w./]/.test(document.text[match.index - 1] ?? "") || !isLocal(match, home)) continue;
      const subject = decoded(match[0]).replace(/\.$/, "");
      return [{ code: "laptop_path" as const, subject, ...document.at(match.index) }];
    }
    return [];
  });
}

function isLocal([path, start = "", rest = ""]: RegExpExecArray, home: string): boolean {
  if (!/^[~$]/.test(start)) {
    return decoded(start) === `${home}/` || (/[/\\]\S/.test(rest) && !ANYBODY.test(path));
  }
  if (/^\.claude\/(skills|commands|agents|plugins)\/\w/.test(rest)) return true;
  // `~/.cache/tool` works anywhere. Under ~, only what exists here is known to be relied on.
  return /\w[./]\w/.test(rest) && existsSync(join(home, decoded(rest).replace(/\.$/, "")));
}

/** Files travel verbatim, and some ways of saving one make it useless in a Linux pod. */
export function encodingProblems(documents: Document[]): Warning[] {
  return documents.flatMap(({ file, raw }) => {
    const warn = (detail: string): Warning[] => [
      { code: "bad_encoding", subject: file.path, origin: file.origin, detail },
    ];
    if (isUtf16(raw) && file.path.endsWith(".md"))
      return warn("is UTF-16, which Claude Code cannot read either");
    const isBroken = /^(\xef\xbb\xbf#!|#![^\n]{0,200}\r\n)/.test(raw);
    return isBroken ? warn("has a byte order mark or a carriage return in its #! line") : [];
  });
}
