import type { Result } from "./measure.ts";

const [LABEL, BARS, ROW] = [290, 400, 46];

/** An SVG with a pair of bars for each case that is compared with the kubectl loop. */
export function chartOf(results: Result[]): string {
  const rows = results.flatMap(({ name, ours, baseline }) =>
    baseline?.name === "the loop"
      ? [{ name: name.replaceAll("`", ""), ours: ours.median, loop: baseline.median }]
      : [],
  );
  const scale = BARS / Math.max(...rows.flatMap(({ ours, loop }) => [ours, loop]));
  const bar = (y: number, ms: number, fill: string, who: string) =>
    `<rect x="${LABEL}" y="${y}" width="${Math.round(ms * scale)}" height="15" fill="${fill}"/>` +
    `<text x="${LABEL + 6 + Math.round(ms * scale)}" y="${y + 12}">${who} ${(ms / 1000).toFixed(2)} s</text>`;
  const body = rows.map(({ name, ours, loop }, index) => {
    const y = 12 + index * ROW;
    const label = `<text x="${LABEL - 10}" y="${y + 20}" text-anchor="end">${name}</text>`;
    return (
      label + bar(y, ours, "#1f6feb", "promote") + bar(y + 17, loop, "#afb8c1", "kubectl loop")
    );
  });
  const size = `width="${LABEL + BARS + 140}" height="${rows.length * ROW + 12}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Time until every pod has the bundle</title>
<rect ${size} fill="#fff"/>
${body.join("\n")}
</svg>
`;
}
