import type { MarkedToken } from "marked";
import { instructionTokensOf, withLineFeeds } from "./instruction-tokens.ts";

/** As in Claude Code, a comment stays unless it starts a block at the top level, and closes. */
export function stripComments(markdown: string): string {
  if (!markdown.includes("<!--")) return markdown;
  const text = withLineFeeds(markdown);
  let kept = "";
  let from = 0;
  for (const token of instructionTokensOf(text, () => false) ?? []) {
    const rest = textBesideComments(token);
    if (rest === undefined || token.distanceToEnd === undefined) continue;
    const start = text.length - token.distanceToEnd;
    kept += text.slice(from, start) + rest;
    from = start + token.raw.length;
  }
  // Line ends change only in a file that loses a comment.
  return from === 0 ? markdown : kept + text.slice(from);
}

/** What is left of an HTML token that starts with a comment. Any other token gives nothing. */
export function textBesideComments({ type, raw }: MarkedToken): string | undefined {
  if (type !== "html" || !raw.trimStart().startsWith("<!--")) return undefined;
  // Looking no further than the last end keeps comments that never close from being rescanned.
  const lastEnd = raw.lastIndexOf("-->");
  if (lastEnd === -1) return undefined;
  const end = lastEnd + "-->".length;
  const rest = raw.slice(0, end).replace(/<!--.*?-->/gs, "") + raw.slice(end);
  return rest.trim() ? rest : "";
}
