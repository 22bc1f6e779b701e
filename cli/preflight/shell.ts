import { shellTokens, substitutionsIn } from "../../core/claude/shell-tokens.ts";

const words = (text: string) => new Set(text.split(/\s+/));

/** After these, the next word is a command again. */
const LEADS = words("if then elif else do while until ! { time exec");
/** Programs that run the next word, after their own options. */
const WRAPPERS = words("env nohup sudo timeout watch xargs");
const BUILTINS =
  words(`. : [ [[ } alias bg break builtin case cd command continue declare dirs disown
  done echo esac eval exit export false fg fi for function getopts hash history jobs kill let local
  mapfile popd printf pushd pwd read readarray readonly return select set shift shopt source test trap
  true type typeset ulimit umask unalias unset wait deactivate`);

export interface Use {
  name: string;
  offset: number;
}

/** The programs in command position: no builtin, path, or function that the script defines. */
export function commandsIn(script: string): Use[] {
  const reader = new CommandReader();
  for (const { token, offset } of shellTokens(script)) {
    const end = offset + token.length;
    reader.take(token, offset, script.slice(end, end + 3));
  }
  return reader.uses;
}

export function functionsIn(script: string): string[] {
  const definitions = /^[ \t]{0,16}(?:function ([\w-]{1,80})|([\w-]{1,80}) ?\(\))/gm;
  return [...script.matchAll(definitions)].map((match) => match[1] ?? match[2] ?? "");
}

class CommandReader {
  readonly uses: Use[] = [];
  #expectsCommand = true;
  /** Between `case … in` or `;;` and the next `)`, words are patterns. */
  #inPattern = false;
  #inBackticks = false;
  #isWrapped = false;

  take(token: string, offset: number, following: string): void {
    if (/^(#|\\\r?\n)/.test(token)) return;
    this.#substitutions(token, offset);
    if (this.#inPattern) {
      this.#inPattern = token !== ")" && token !== "esac";
      this.#expectsCommand = token === ")";
    } else if (token === ";;") this.#inPattern = true;
    else if (token === "`") {
      this.#inBackticks = !this.#inBackticks;
      this.#expectsCommand = this.#inBackticks;
    } else if (/^([\n;|&]|[$<]\(|[\w -]+\(\) ?\{)$/.test(token)) this.#expectsCommand = true;
    else if (this.#expectsCommand && token !== "(") this.#command(token, offset, following);
  }

  #substitutions(word: string, offset: number): void {
    for (const { inner, offset: within } of substitutionsIn(word)) {
      const start = offset + within;
      for (const use of commandsIn(inner)) this.uses.push({ ...use, offset: start + use.offset });
    }
  }

  #command(word: string, offset: number, following: string): void {
    // A long option, or one for a user, may take the next word as its value.
    if (/^\w+\+?=/.test(word) || (this.#isWrapped && /^(-[^-ug]|\d|\{\}$)/.test(word))) return;
    this.#inPattern = word === "case";
    this.#isWrapped = WRAPPERS.has(word);
    this.#expectsCommand = LEADS.has(word) || this.#isWrapped;
    // `name = value`, `name(` and `name {` are another language, in a block marked as shell.
    const isCall =
      /^[a-z][a-z0-9_+-]{0,40}(\.\d+)?$/.test(word) && !/^( ?=|\(| \{\s)/.test(following);
    if (isCall && !BUILTINS.has(word) && !LEADS.has(word)) this.uses.push({ name: word, offset });
  }
}
