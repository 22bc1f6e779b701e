import * as fc from "fast-check";
import { Lexer } from "marked";
import { describe, expect, test } from "vitest";
import { stripComments } from "../../core/claude/comments.ts";
import { findImports } from "../../core/claude/imports.ts";
import { blocksOf, walk } from "../../core/claude/markdown.ts";
import { anyMarkdown } from "../support/markdown-cases.ts";

const imported = (text: string) => findImports(text, "CLAUDE.md").map(([path]) => path);

describe("an import", () => {
  test.each([
    ["in a paragraph under a list item", "1. Item\n\n    See @x.md"],
    ["after a fence that opens on a list item's line", "- ```\n  code\n  ```\n\n@x.md"],
    ["straight after a quote's mark", ">@x.md"],
    ["between code spans that look like a comment", "`<!--` @x.md `-->`"],
    ["beside a comment", "<!-- @no.md --> @x.md"],
    ["in a file with CR line ends", "```\r@no.md\r```\r@x.md"],
  ])("%s counts", (_, text) => expect(imported(text)).toEqual(["x.md"]));

  test.each([
    ["in indented code under a heading", "# Heading\n    @x.md"],
    ["in a fence within a quote", "> ```\n> @x.md\n> ```"],
    ["in a block of HTML", "<div>\n@x.md\n</div>"],
    ["in an image's description", "![@x.md](a.png)"],
  ])("%s does not", (_, text) => expect(imported(text)).toEqual([]));

  test("is never lost in silence to a text that cannot be parsed", () => {
    expect(() => findImports(`@x.md\n\n${">".repeat(20_000)} a`, "CLAUDE.md")).toThrow(
      "CLAUDE.md is nested too deeply",
    );
  });
});

test("stripping takes away comments, and nothing else", async () => {
  const outsideComments = (text: string) => text.replace(/<!--.*?-->|\s/gs, "");
  await fc.assert(
    fc.property(anyMarkdown, (markdown) => {
      const text = `${markdown.replaceAll("<!--", "")}\n\n<!-- note -->\n\n[label]: kept`;
      expect(outsideComments(stripComments(text))).toBe(outsideComments(text));
    }),
  );
  expect(stripComments("a\n\n<!-- b -->\n\n[c]: d\n")).toBe("a\n\n[c]: d\n");
});

describe("blocks", () => {
  const code = (text: string) =>
    blocksOf(text).flatMap((block) =>
      block.language === undefined ? [] : `${block.language}:${block.text.trim()}`,
    );

  test.each([
    ["- ```sh\n  one\n  ```\n\ntext\n\n```\ntwo\n```", ["sh:one", ":two"]],
    ["> ~~~Bash title\r\n> one\r\n> ~~~\r\ntext", ["bash:one"]],
    ["<example>\n```sh\none\n\ntwo\n```\n</example>", ["sh:one\n\ntwo"]],
    ["[a]: b\n[a]: b\n\n```!\none", ["!:one"]],
    ["````md\n```sh\none\n```\n````", ["md:```sh\none\n```"]],
    ["```\n```\ntext", [":"]],
  ])("%j holds the code %j", (text, expected) => expect(code(text)).toEqual(expected));

  test("each is found at its offset, with the code that the parser sees", async () => {
    const bare = (text: string) => text.replace(/[\s>]/g, "");
    await fc.assert(
      fc.property(anyMarkdown, (markdown) => {
        const text = markdown.replace(/[<[]/g, "");
        const blocks = blocksOf(text);
        for (const { text: own, offset } of blocks)
          expect(bare(text.slice(offset, offset + own.length))).toBe(bare(own));
        const fenced = [...walk(new Lexer({ gfm: false }).lex(text))].filter(
          (token) => token.type === "code" && !token.codeBlockStyle,
        );
        expect(
          blocks.filter(({ language }) => language !== undefined).map((block) => bare(block.text)),
        ).toEqual(fenced.map((token) => bare(token.text)));
      }),
      { numRuns: 300 },
    );
  });
});
