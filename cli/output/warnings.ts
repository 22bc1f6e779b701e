import type { Built } from "../build-bundle.ts";
import type { Warning } from "../resolve/findings.ts";
import { displayPath } from "../resolve/locations.ts";

const WIDTH = 88;

/** One line for each code, so that any number of warnings fits a screen. */
export function groupedLines<T>(rows: T[], codeOf: (row: T) => string, nameOf: (row: T) => string) {
  return [...new Set(rows.map(codeOf))].map((code) => {
    const group = rows.filter((row) => codeOf(row) === code);
    return fitted(`${group.length} ${code}: `, [...new Set(group.map(nameOf))]);
  });
}

/** As many names as fit on a line, and how many do not. */
export function fitted(lead: string, names: string[]): string {
  let line = lead + (names[0] ?? "").slice(0, WIDTH);
  let shown = 1;
  for (const name of names.slice(1)) {
    if (line.length + name.length + 12 > WIDTH) break;
    line += `, ${name}`;
    shown++;
  }
  return shown < names.length ? `${line}, +${names.length - shown} more` : line;
}

/** One line for each warning, with its place. */
export function warningLines({ warnings, locations }: Built): string[] {
  return warnings.map(({ code, subject, origin, line, detail, also }: Warning) => {
    const place = origin ? [displayPath(locations, origin), line].filter(Boolean).join(":") : "";
    const others = also && `also in ${also.length} more`;
    const notes = [place === subject ? "" : place, detail, others].filter(Boolean).join(", ");
    return `${code}: ${subject}${notes && ` (${notes})`}`;
  });
}
