const EMBEDDED = /```!([\s\S]*?)```|(?<=^|\s)!`([^`]+)`/g;
const MENTION = /(?<=^|\s)@(?:"([^"\n]+)"|(\S*\w))/g;

/** A stretch of a command's or skill's text. */
export interface Piece {
  /** A command is a !`command`, or a block that opens with ```!, without those marks. */
  kind: "prose" | "command";
  text: string;
  /** Where `text` starts in the whole. */
  offset: number;
}

/** Cuts an entry at its embedded commands. The first and the last piece are prose. */
export function piecesOf(body: string): Piece[] {
  const pieces: Piece[] = [];
  let offset = 0;
  for (const { 0: whole, 1: block, 2: inline = "", index } of body.matchAll(EMBEDDED)) {
    const opening = block === undefined ? "!`" : "```!";
    pieces.push(
      { kind: "prose", text: body.slice(offset, index), offset },
      { kind: "command", text: block ?? inline, offset: index + opening.length },
    );
    offset = index + whole.length;
  }
  return [...pieces, { kind: "prose", text: body.slice(offset), offset }];
}

/** What an entry's prose mentions as `@path`, without any `#L1-2`. Some may be no file. */
export function mentionedPaths(prose: string): string[] {
  return Array.from(prose.matchAll(MENTION), ([, quoted, bare = ""]) =>
    (quoted ?? bare).replace(/#L\d+(-\d+)?$/, ""),
  );
}

/** Fills `${CLAUDE_SKILL_DIR}` and its like. The keys of `values` are without `CLAUDE_`. */
export function fillPathVariables(
  text: string,
  values: Record<string, string | undefined>,
): string {
  return text.replace(/\$\{CLAUDE_([A-Z_]+)\}/g, (match, name) => values[name] ?? match);
}
