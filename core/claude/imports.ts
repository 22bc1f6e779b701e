import { PromoteError } from "../error.ts";
import { textBesideComments } from "./comments.ts";
import { instructionTokensOf } from "./instruction-tokens.ts";
import { walk } from "./markdown.ts";

/** Claude Code imports text, and tells it from the rest by extension. */
const NOT_TEXT =
  /\.(png|jpe?g|gif|webp|ico|bmp|tiff?|pdf|zip|gz|tgz|tar|docx?|xlsx?|pptx?|mp[34]|mov|wav|ttf|otf|woff2?|exe|dll|so|bin|db|sqlite|pem|key|p12)$/i;

/** An `@` that starts a word. A space in the path is escaped. */
const MENTION = /(?<=^|\s)@(?:[^\s\\]|\\ ){1,1024}/g;
const END_OF_SENTENCE = /[.,;:!?)\]}]{1,8}$/;

const hasAt = (text: string) => text.includes("@");

/**
 * For each `@path` that Claude Code imports, in its order, the paths that it may mean, the likeliest
 * first. `fileName` is for the error about a text that cannot be parsed.
 */
export function findImports(markdown: string, fileName: string): string[][] {
  if (!hasAt(markdown)) return [];
  const tokens = instructionTokensOf(markdown, hasAt);
  if (!tokens) {
    throw new PromoteError(
      "limit_exceeded",
      `${fileName} is nested too deeply to find its imports.`,
      {
        hint: "Put its long run of `>` or list marks in a code block.",
      },
    );
  }
  // A list item's text is a token too, so there Claude Code also looks within a code span.
  const texts = Array.from(walk(tokens), (token) =>
    token.type === "text" ? token.text : (textBesideComments(token) ?? ""),
  );
  const mentions = new Set(texts.flatMap((text) => text.match(MENTION) ?? []));
  return [...mentions]
    .map((mention) => mention.slice(1).replace(/#.*/, "").replaceAll("\\ ", " "))
    .filter((path) => /^([\w.-]|~\/|\/.)/.test(path))
    .map((path) => [path, path.replace(END_OF_SENTENCE, "")])
    .map((paths) => paths.filter((path) => path && !NOT_TEXT.test(path)));
}
