import { paint, printable } from "./style.ts";

/** One live line on a terminal; a line for each change in a log. */
export class Progress {
  #last = "";

  show(text: string): void {
    if (text === this.#last) return;
    this.#last = text;
    const { stderr } = process;
    const line = printable(text).replaceAll("\n", " ");
    if (!stderr.isTTY) stderr.write(`${line}\n`);
    else stderr.write(`\r\x1b[K${paint("dim", line.slice(0, (stderr.columns || 80) - 1), stderr)}`);
  }

  /** Prints a line that stays, above the live one. It must be printable already. */
  keep(line: string): void {
    this.clear();
    process.stderr.write(`${line}\n`);
  }

  clear(): void {
    if (this.#last && process.stderr.isTTY) process.stderr.write("\r\x1b[K");
    this.#last = "";
  }

  [Symbol.dispose](): void {
    this.clear();
  }
}
