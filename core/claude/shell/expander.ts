import type { Assignment, CommandArgument, ParameterExpansionPart, Word, WordPart } from "unbash";
import { UnreadableShell } from "./syntax.ts";

/** In characters. A short script can expand without end, as by `a=$a$a` or `{a,b}{a,b}`. */
const BUDGET = 8 * 1024 * 1024;
const COST_OF_A_WORD = 32;
/** Marks where the shell splits an unquoted value. No real word holds it. */
const FIELD_BREAK = "\0";
/** Substitutions that print a variable's value. */
const PRINTS = new Map([
  ["pwd", "PWD"],
  ["pwd -P", "PWD"],
  ["git rev-parse --show-toplevel", "CLAUDE_PROJECT_DIR"],
]);

type Piece = WordPart | { type: "Literal"; value: string };

/**
 * Expands words as far as a script's own text tells. We do not know which branch or turn of a loop
 * will run, so a variable has every value that it was given. What is unknown stays as written.
 */
export class Expander {
  readonly variables: Map<string, string[]>;
  #spent = 0;

  constructor(variables: Record<string, string>) {
    this.variables = new Map(Object.entries(variables).map(([name, value]) => [name, [value]]));
  }

  /** The lists of words that these may become. */
  expand(args: readonly CommandArgument[]): string[][] {
    const words = args.flatMap((arg) => this.#withoutBraces(arg));
    const variants = this.#variants(words.map((pieces) => this.#join(pieces, false)));
    return variants.map((values) =>
      values.flatMap((value) =>
        value.includes(FIELD_BREAK) ? value.split(FIELD_BREAK).filter(Boolean) : value,
      ),
    );
  }

  assign({ name, value, append, index }: Assignment): void {
    if (value.type !== "Word" || index) return;
    const earlier = this.variables.get(name) ?? [];
    const given = this.#join(piecesOf(value), true);
    // A value that builds on the one before takes its place, or each step would double their number.
    const grows = value.text.includes(`$${name}`) || value.text.includes(`\${${name}`);
    if (append && earlier.length > 0) {
      const joined = this.#variants([earlier, given]).map((pair) => pair.join(""));
      this.variables.set(name, joined);
    } else this.variables.set(name, this.#distinct(grows ? given : [...earlier, ...given]));
  }

  /** Throws once the script has cost too much to read. */
  spend(texts: string[]): void {
    for (const text of texts) this.#spent += text.length + COST_OF_A_WORD;
    if (this.#spent > BUDGET) throw new UnreadableShell("expands to too much text");
  }

  #distinct(values: string[]): string[] {
    this.spend(values);
    return [...new Set(values)];
  }

  /** `a{b,c}` is two words. A list that holds quotes, expansions or another list stays whole. */
  #withoutBraces(arg: CommandArgument): Piece[][] {
    if (arg.type === "Assignment") return [[{ type: "Literal", value: arg.text }]];
    let words: Piece[][] = [[]];
    for (const piece of piecesOf(arg)) {
      const isList = piece.type === "BraceExpansion" && !piece.parts;
      const items = isList ? piece.text.slice(1, -1) : "";
      if (!items.includes(",") || items.includes("{")) {
        if (words.length > 1) this.spend(words.map(() => ""));
        for (const word of words) word.push(piece);
        continue;
      }
      words = words.flatMap((word) =>
        items.split(",").map((value): Piece[] => {
          this.spend([value, ...word.map(() => "")]);
          return [...word, { type: "Literal", value }];
        }),
      );
    }
    return words;
  }

  #join(pieces: readonly Piece[], isQuoted: boolean): string[] {
    const values = pieces.map((piece) => this.#valuesOf(piece, isQuoted));
    return this.#variants(values).map((texts) => texts.join(""));
  }

  #valuesOf(piece: Piece, isQuoted: boolean): string[] {
    if ("value" in piece) return [piece.value];
    if (piece.type === "DoubleQuoted" || piece.type === "LocaleString") {
      return this.#join(piece.parts, true);
    }
    const known = this.#lookUp(piece);
    if (!known?.length) return [piece.text];
    return isQuoted ? known : known.map((value) => value.replace(/[ \t\n]+|^$/g, FIELD_BREAK));
  }

  #lookUp(part: WordPart): string[] | undefined {
    if (part.type === "SimpleExpansion") return this.variables.get(part.text.slice(1));
    if (part.type === "ParameterExpansion") return this.#parameter(part);
    if (part.type !== "CommandExpansion") return undefined;
    const command = part.text.slice(part.text.startsWith("`") ? 1 : 2, -1);
    return this.variables.get(PRINTS.get(command.trim()) ?? "");
  }

  #parameter({ parameter, prefix, index, operation }: ParameterExpansionPart) {
    if (prefix || index) return undefined;
    const known = this.variables.get(parameter);
    if (!operation) return known;
    if (operation.type !== "Default") return undefined;
    // The operand of `${NAME:?…}` is a message.
    if (operation.operator.endsWith("?")) return known;
    return [...(known ?? []), ...this.#join(piecesOf(operation.operand), true)];
  }

  /** The first of each list, then the second of each, and so on. A shorter list repeats its last. */
  #variants(lists: string[][]): string[][] {
    const count = lists.reduce((most, list) => Math.max(most, list.length), 1);
    return Array.from({ length: count }, (_, at) => {
      const variant = lists.map((list) => list[at] ?? list.at(-1) ?? "");
      this.spend(variant);
      return variant;
    });
  }
}

function piecesOf(word: Word): readonly Piece[] {
  return word.parts ?? [{ type: "Literal", value: word.value }];
}
