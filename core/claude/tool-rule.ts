/** One of Claude Code's `Tool` or `Tool(specifier)`, as in permissions.deny and an agent's tools. */
export interface ToolRule {
  tool: string;
  specifier?: string;
}

/** The permissions.deny or the permissions.ask of one settings file. */
export interface RuleList {
  kind: "deny" | "ask";
  rules: string[];
}

export function parseRule(rule: string): ToolRule {
  const [, tool = rule, specifier] = /^([^(]*)\((.*)\)\s*$/s.exec(rule) ?? [];
  return { tool: tool.trim(), specifier: specifier === "*" ? undefined : specifier || undefined };
}

/** `*` is any text, and `\*` a star. At the end, ` *` and `:*` also match nothing at all. */
export function matchesCommand(specifier: string, command: string): boolean {
  const head = specifier.replace(/[ :]\*$/, "");
  return (
    matchesWildcard(head, command) || (head !== specifier && matchesWildcard(`${head} *`, command))
  );
}

/** Not a regular expression, whose time would grow with the text's length to the power of the stars. */
export function matchesWildcard(pattern: string, text: string): boolean {
  const [first = "", ...middle] = pattern
    .split(/(?<!\\)\*/)
    .map((piece) => piece.replace(/\\([()*\\])/g, "$1"));
  const last = middle.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let from = first.length;
  for (const piece of middle) {
    const found = text.indexOf(piece, from);
    if (found === -1) return false;
    from = found + piece.length;
  }
  return text.length - last.length >= from && text.endsWith(last);
}
