// These are Claude Code's rules, which test/vendors/expansion.test.ts compares with the program.

/** What a placeholder stands for: one argument, or all of them. */
export interface Value {
  text: string;
  words: string[];
}

export interface Substitution {
  /** Replaces the placeholders. */
  apply(template: string, render: (value: Value) => string): string;
  /** Whether any placeholder has been filled. If none was, the arguments are appended. */
  used: boolean;
}

export function substitutionFor(typed: string, names: string[] = []): Substitution {
  const words = splitArguments(typed);
  const usable = names.filter((name) => name.trim() && !/^\d+$/.test(name));
  const named = usable.map((name) => name.replace(/[^\w]/g, "\\$&")).join("|") || "(?!)";
  const name = String.raw`(?:${named})(?![[\w])`;
  const placeholder = new RegExp(
    [
      String.raw`(?<!\\)(?<escape>\\(?:\\\\)*)\$(?=\d|ARGUMENTS|${name})`,
      String.raw`\$(?<name>${name})`,
      String.raw`\$ARGUMENTS\[(?<index>\d+)\]`,
      // Not a price, such as $12, $1.50 or $1,000.
      String.raw`\$(?<index>\d)(?!\w|\.\d|,\d{3}(?!\d))`,
      String.raw`\$ARGUMENTS`,
    ].join("|"),
    "g",
  );
  const one = (text: string | undefined) =>
    text === undefined ? undefined : { text, words: [text] };
  const lookUp = ({ name, index }: Record<string, string | undefined>): Value | undefined => {
    if (name) return one(words[names.indexOf(name)]) ?? { text: "", words: [] };
    return index ? one(words[Number(index)]) : { text: typed, words };
  };
  const substitution: Substitution = {
    used: false,
    apply: (template, render) =>
      template.replace(placeholder, (match, ...rest) => {
        const groups = rest.at(-1);
        if (groups.escape) return groups.escape.length === 1 ? "$" : match;
        const value = lookUp(groups);
        if (!value) return match;
        substitution.used = true;
        return render(value);
      }),
  };
  return substitution;
}

/**
 * Splits at blanks, except within quotes or after a backslash. A quote with no partner is a letter,
 * and if it starts a word, that word is all the rest.
 */
export function splitArguments(typed: string): string[] {
  const piece = /"((?:[^"\\]|\\.)*)"|'([^']*)'|\\(\W)|([ \t\r\n]+)|./gs;
  const words: string[] = [];
  let word: string | undefined;
  for (const found of typed.matchAll(piece)) {
    const [match, double, single, escaped, blank] = found;
    if (word === undefined && /^["']$/.test(match)) return [...words, typed.slice(found.index)];
    if (blank && word !== undefined) words.push(word);
    if (blank) word = undefined;
    else if (escaped !== "\n") word = (word ?? "") + (double ?? single ?? escaped ?? match);
  }
  return word === undefined ? words : [...words, word];
}

/** An argument as it appears in prose, where it must not look like an embedded command. */
export function escapeEmbeddedCommands(text: string): string {
  return text
    .replaceAll("`!", "` !")
    .replaceAll("!`", "! `")
    .replace(/(^|\s)!/g, "$1\\!");
}
