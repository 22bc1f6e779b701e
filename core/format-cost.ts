export function formatCost(usd: number | undefined): string {
  if (usd === undefined) return "-";
  return `$${usd < 0.1 ? usd.toFixed(4).replace(/0?0$/, "") : usd.toFixed(2)}`;
}
