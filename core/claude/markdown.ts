export interface Block {
  text: string;
  /** Where the text starts in the file's. */
  offset: number;
  /** A fenced block's language, which may be empty. Prose has none. */
  language?: string;
}

/** Cuts Markdown into prose and fenced code. */
export function blocksOf(text: string): Block[] {
  const blocks: Block[] = [];
  let offset = 0;
  let open: { fence: string; language: string } | undefined;
  const fences = /^[ \t>]{0,16}(`{3,16}|~{3,16})([^\n`]{0,200})$/gm;
  for (const { 0: line, 1: fence = "", 2: info = "", index } of text.matchAll(fences)) {
    if (open && (!fence.startsWith(open.fence) || info.trim())) continue;
    blocks.push({ text: text.slice(offset, index), offset, language: open?.language });
    offset = index + line.length;
    open = open
      ? undefined
      : { fence, language: /[\w!-]*/.exec(info.trim().toLowerCase())?.[0] ?? "" };
  }
  blocks.push({ text: text.slice(offset), offset, language: open?.language });
  return blocks;
}

export function isShell({ language }: Block): boolean {
  return /^(bash|sh|shell|zsh|console|shell-session|terminal)$/.test(language ?? "");
}

/** Gives the line of an offset. However many are asked for, the text is read once. */
export function lineFinder(text: string): (offset: number) => number {
  const starts = [0];
  let next = 0;
  return (offset) => {
    while (next !== -1 && (starts.at(-1) ?? 0) <= offset) {
      next = text.indexOf("\n", starts.at(-1));
      if (next !== -1) starts.push(next + 1);
    }
    let [low, high] = [0, starts.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((starts[middle] ?? 0) <= offset) low = middle + 1;
      else high = middle;
    }
    return low;
  };
}
