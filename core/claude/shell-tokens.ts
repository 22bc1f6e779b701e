const TOKEN = new RegExp(
  [
    /\\\r?\n/, // a continued line
    /[\w-]{1,80} ?\(\) ?\{/, // a function's head
    /#[^\n]*/,
    /<<<|<<-? ?\\?["']?([A-Za-z_]\w{0,40})["']?/, // a here-document
    /\$?\(\([^\n]{0,200}?\)\)|\[\[ [^\n]{0,400}? \]\]|\w{1,80}\+?=\([^()]{0,4000}\)/, // no commands
    /\d?[<>]&\d?|&>|[$<]\(|;;|[\n;|&()`]/,
    /(?:[^\s;|&()`"'\\$]|\$\{[^}\n]{0,200}\}|\$(?!\()|\\[^\r\n]|'[^']{0,8000}'|"(?:[^"\\]|\\[\s\S]){0,8000}"){1,2000}/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

/** A script's words, operators and comments, without the bodies of its here-documents. */
export function* shellTokens(script: string): Generator<{ token: string; offset: number }> {
  const tokens = new RegExp(TOKEN);
  let delimiter: string | undefined;
  for (let match = tokens.exec(script); match; match = tokens.exec(script)) {
    const [token, opened] = match;
    delimiter = opened ?? delimiter;
    if (token === "\n" && delimiter) {
      const end = new RegExp(`^[ \\t]{0,40}${delimiter}\\b`, "gm");
      end.lastIndex = tokens.lastIndex;
      tokens.lastIndex = end.exec(script) ? end.lastIndex : script.length;
      delimiter = undefined;
    }
    yield { token, offset: match.index };
  }
}

/** `"$(…)"` runs commands in the middle of a word. */
export function substitutionsIn(word: string): { inner: string; offset: number }[] {
  if (!word.includes('"') || word.startsWith("'")) return [];
  return [...word.matchAll(/(?<!\\)\$\(([^()]{1,400})/g)].map(({ 1: inner = "", index }) => ({
    inner,
    offset: index + "$(".length,
  }));
}
