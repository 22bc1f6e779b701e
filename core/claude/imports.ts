import { blocksOf } from "./markdown.ts";

/** Claude Code imports text, and tells it from the rest by extension. */
const NOT_TEXT =
  /\.(png|jpe?g|gif|webp|ico|bmp|tiff?|pdf|zip|gz|tgz|tar|docx?|xlsx?|pptx?|mp[34]|mov|wav|ttf|otf|woff2?|exe|dll|so|bin|db|sqlite|pem|key|p12)$/i;

/** At the start of a word, also in emphasis or a link's text. */
const MENTION = /@(?<=(?:^|\s)(?:\*{1,3}|_{1,2}|\[)?@)(?:[^\s\\]|\\ ){1,1024}/g;

/** For each `@path` outside code and comments, the paths that it may mean, the likeliest first. */
export function findImports(text: string): string[][] {
  if (!text.includes("@")) return [];
  const prose = blocksOf(text)
    .filter((block) => block.language === undefined)
    .flatMap((block) => withoutComments(block.text).split(/\n[ \t\r]*\n/))
    .filter(isProse)
    .map((paragraph) => paragraph.replace(/(`{1,3})[^`]{1,2000}\1/g, " "));
  const mentions = new Set(prose.flatMap((paragraph) => paragraph.match(MENTION) ?? []));
  return [...mentions]
    .map((mention) =>
      mention
        .slice(1)
        .replace(/(#|\*|\]\().*/, "")
        .replaceAll("\\ ", " "),
    )
    .filter((path) => /^([\w.-]|~\/|\/.)/.test(path))
    .map((path) => [path, path.replace(/[.,;:!?)_]{1,8}$/, "")])
    .map((paths) => paths.filter((path) => path && !NOT_TEXT.test(path)));
}

/** Neither an indented code block nor an HTML block. An indented item of a list is prose. */
function isProse(paragraph: string): boolean {
  const start = paragraph.slice(0, 200).replace(/^[\r\n]+/, "");
  return !/^( {4}|\t)(?!\s*([-*+]|\d+\.) )|^<\/?[a-z][\w-]*( [^>]*)?>\s*\n/i.test(start);
}

function withoutComments(text: string): string {
  const [first = "", ...rest] = text.split("<!--");
  return (
    first + rest.map((piece) => piece.slice(piece.indexOf("-->") + 1).replace(/^->/, "")).join(" ")
  );
}
