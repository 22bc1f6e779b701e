/** As in Claude Code, a comment stays if it is in code, follows text on its line, or never closes. */
export function stripComments(markdown: string): string {
  const codeOrComment =
    /(?<=^|\n)(?:[ \t]*(`{3,}|~{3,})[\s\S]*?(?:\n[ \t]*\1|$)| {0,3}<!--[\s\S]*?(?:(-->)|$))/g;
  return markdown.replace(codeOrComment, (match, _fence, closed) => (closed ? "" : match));
}
