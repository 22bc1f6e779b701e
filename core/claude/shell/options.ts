/** An option with its value, if it takes one, or an operand, which has only a value. */
export interface Argument {
  option?: string;
  value: string;
  /** The index of the word that holds the value. */
  at: number;
}

/**
 * Reads what follows a program's name, as getopt does. `valued` are the options that take a value,
 * such as `-s` and `--signal`.
 */
export function* argumentsOf(words: string[], valued: string[] = []): Generator<Argument> {
  let optionsEnded = false;
  for (let at = 1; at < words.length; at++) {
    const word = words[at] ?? "";
    if (optionsEnded || !word.startsWith("-")) yield { value: word, at };
    else if (word === "--") optionsEnded = true;
    else {
      for (const { option, value } of optionsIn(word, valued)) {
        yield { option, value: value ?? words[++at] ?? "", at };
      }
    }
  }
}

export function operandsOf(words: string[], valued?: string[]): string[] {
  return [...argumentsOf(words, valued)].filter(({ option }) => !option).map(({ value }) => value);
}

/** A table's space-separated names. */
export function names(list = ""): string[] {
  return list.split(/\s+/).filter(Boolean);
}

/** An option has no `value` if the next word is its value. */
function optionsIn(word: string, valued: string[]): { option: string; value?: string }[] {
  if (word.startsWith("--")) {
    const equals = word.indexOf("=");
    if (equals !== -1) return [{ option: word.slice(0, equals), value: word.slice(equals + 1) }];
    return [{ option: word, value: valued.includes(word) ? undefined : "" }];
  }
  const options = [];
  for (let at = 1; at < word.length; at++) {
    const option = `-${word[at]}`;
    if (valued.includes(option)) {
      return [...options, { option, value: word.slice(at + 1) || undefined }];
    }
    options.push({ option, value: "" });
  }
  return options;
}
