import type { Lexer as CurrentLexer, MarkedToken } from "marked";
import { Lexer, Tokenizer } from "marked-15";
import { leadingQuote, unlessTooDeep } from "./markdown.ts";

export type InstructionToken = MarkedToken & {
  /** For a block of HTML at the top level, how many characters before the text's end it starts. */
  distanceToEnd?: number;
};

/**
 * An instruction file as Claude Code parses it for imports and comments. Only the blocks that
 * `isWanted` get their inline tokens. Gives nothing for a text that is nested too deeply.
 *
 * Claude Code agrees with marked 15.0.6, and not with later releases, which nest lists and tabs
 * differently. test/vendors/markdown.test.ts shows when that changes.
 */
export function instructionTokensOf(
  markdown: string,
  isWanted: (text: string) => boolean,
): InstructionToken[] | undefined {
  const lexer = new Lexer({ gfm: false, tokenizer: newTokenizer() });
  return unlessTooDeep(() => {
    lexer.blockTokens(withLineFeeds(markdown), lexer.tokens);
    const pending = lexer as unknown as Pick<CurrentLexer, "inlineQueue">;
    pending.inlineQueue = pending.inlineQueue.filter(({ src }) => isWanted(src));
    // With no more text to read, this only works through the queue.
    return lexer.lex("");
  });
}

export function withLineFeeds(text: string): string {
  return text.replace(/\r\n?/g, "\n");
}

/** The class is made here, so that the parser is not loaded before it is needed. */
function newTokenizer(): Tokenizer {
  return new (class extends Tokenizer {
    /** The one exception: Claude Code ends a quote where later releases do. */
    override blockquote(rest: string) {
      const raw = /^ {0,3}>/.test(rest) && leadingQuote(rest);
      const token = raw && super.blockquote(raw);
      return token ? { ...token, raw } : undefined;
    }

    override html(rest: string) {
      const token = super.html(rest);
      return token && { ...token, distanceToEnd: rest.length };
    }
  })();
}
