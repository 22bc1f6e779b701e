import { styleText } from "node:util";

export { formatBytes } from "../../core/format-bytes.ts";

type Format = Parameters<typeof styleText>[0];

/** Colours text only on a terminal, and never under NO_COLOR. */
export function paint(
  format: Format,
  text: string,
  stream: NodeJS.WriteStream = process.stdout,
): string {
  const plain = !stream.isTTY || process.env.NO_COLOR || process.env.TERM === "dumb";
  return plain ? text : styleText(format, text, { validateStream: false });
}

/** Text from files, pods or models must not drive the user's terminal. */
export function printable(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(/[^\P{Cc}\n\t]/gu, "\ufffd");
}

/** A result that goes to a file or a program keeps every byte, or a patch would no longer apply. */
export function forStdout(result: string): string {
  return process.stdout.isTTY ? printable(result) : result;
}

export function count(n: number, singular: string, plural = `${singular}s`): string {
  return `${n} ${n === 1 ? singular : plural}`;
}

/** Aligns columns. A line break in a row's last cell continues under that cell. */
export function table(rows: string[][]): string {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [column, cell] of row.slice(0, -1).entries()) {
      widths[column] = Math.max(widths[column] ?? 0, cell.length + 2);
    }
  }
  const lines = rows.map((row) => {
    const lead = row
      .slice(0, -1)
      .map((cell, column) => cell.padEnd(widths[column] ?? 0))
      .join("");
    return (lead + (row.at(-1) ?? "").replaceAll("\n", `\n${" ".repeat(lead.length)}`)).trimEnd();
  });
  return printable(lines.join("\n"));
}
