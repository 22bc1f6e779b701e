import * as fc from "fast-check";

/** Stands in a generated text for a file's name. `numbered` makes each one different. */
const NAME = "\0";
const AT = `@${NAME}.md`;

const indent = (text: string, first: string, rest = " ".repeat(first.length)) =>
  first + text.replaceAll("\n", `\n${rest}`);

const WORDS = [
  ...[AT, `@./${NAME}.md`, `${AT}#part`, `@${NAME}\\ x.md`, `@_${NAME}_.md`],
  ...[`${AT}.`, `${AT},`, `(${AT})`, `"${AT}"`, `me${AT}`, `\\${AT}`, `@${AT}`, `&amp;${AT}`],
  ...[`\`${AT}\``, `\`a ${AT} b\``, `\`\`a \` ${AT} \`\``, `\`<!--\` ${AT} \`-->\``],
  ...[`<!-- ${AT} -->`, `<!-- a -->${AT}`, `[a](${AT})`, `[a](b "c ${AT} d")`, `<a b=" ${AT} ">`],
  ...[`https://example.com/${AT}`, `<${AT}>`, "word", "`", "*", "<!--", "-->"],
];

const SPANS = [
  ...["*", "**", "***", "_", "__", "~~"].map((mark) => (text) => mark + text + mark),
  (text) => `[${text}](target)`,
  (text) => `![${text}](target)`,
  (text) => `[${text}][label]`,
  (text) => `<b>${text}</b>`,
  (text) => `<code>${text}</code>`,
];

const LEAVES = [
  (text) => text,
  (text) => `# ${text}`,
  (text) => `${text}\n===`,
  (text) => `${text}  \n${AT}`,
  (text) => `    ${text}`,
  (text) => `\t${text}`,
  (text) => `# Heading\n    ${text}`,
  (text) => `\`\`\`\n${text}\n\`\`\``,
  (text) => `~~~sh\n${text}\n~~~`,
  (text) => `\`\`\`\`md\n\`\`\`\n${text}\n\`\`\`\n\`\`\`\``,
  (text) => `<!-- ${text} -->`,
  (text) => `  <!--\n\n${text}\n\n--> ${AT}`,
  (text) => `<!-- a --> ${text} <!-- b -->`,
  (text) => `<div>\n${text}\n</div>`,
  (text) => `<rules>\n\n${text}\n\n</rules>`,
  (text) => `| a | b |\n| - | - |\n| ${text} |${AT}|`,
  (text) => `[label]: ${AT}\n${text}`,
  (text) => `***\n${text}`,
];

const CONTAINERS = [
  (text) => indent(text, "> ", "> "),
  (text) => indent(text, ">", ">"),
  (text) => indent(text, "- "),
  (text) => indent(text, "1. "),
  (text) => indent(text, "-\t", "\t"),
  (text) => indent(text, "- [ ] ", "  "),
  (text) => `* item\n\n${indent(text, "    ")}`,
  (text) => `- item\n${indent(text, "  ")}\n- item`,
];

const applied = (wrappers, inner) =>
  fc.tuple(fc.constantFrom(...wrappers), inner).map(([wrap, text]) => wrap(text));
const joined = (part, ...separators) =>
  fc
    .tuple(fc.array(part, { minLength: 1, maxLength: 3 }), fc.constantFrom(...separators))
    .map(([parts, separator]) => parts.join(separator));

const { blocks } = fc.letrec((tie) => ({
  span: fc.oneof({ maxDepth: 2 }, fc.constantFrom(...WORDS), applied(SPANS, tie("line"))),
  line: joined(tie("span"), " "),
  block: fc.oneof(
    { maxDepth: 3 },
    applied(LEAVES, tie("line")),
    applied(CONTAINERS, tie("blocks")),
  ),
  blocks: joined(tie("block"), "\n", "\n\n"),
}));

/** Markdown of any of these constructs, nested and combined, with either kind of line end. */
export const anyMarkdown = fc
  .tuple(blocks, fc.constantFrom("\n", "\n", "\r\n"))
  .map(([text, lineEnd]) => `${text}\n`.replaceAll("\n", lineEnd));

/** Each construct once, and each block in each container. */
export const everyConstruct = [
  ...WORDS.flatMap((word) => [word, `- a ${word} b`]),
  ...[
    ..."!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~。，）…”’",
    "...",
    ").",
    "'s",
    ":12",
    '."',
    "?!",
    "**.",
  ].flatMap((sign) => [AT + sign, sign + AT]),
  ...SPANS.map((span) => span(AT)),
  ...LEAVES.flatMap((leaf) => [leaf(AT), ...CONTAINERS.map((contain) => contain(leaf(AT)))]),
];

/** Gives each import in a text a file of its own. */
export function numbered(template: string, prefix: string) {
  const files = [];
  const text = template.replace(/(_?)\0(_?(?:\\ x)?\.md)/g, (_, before, after) => {
    const name = `${before}${prefix}n${files.length}${after}`;
    files.push(name.replace("\\", ""));
    return name;
  });
  return { text, files };
}
