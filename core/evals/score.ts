/** A score that falls short of 1 never shows as 1.00. */
export function formatScore(score: number): string {
  return (score < 1 ? Math.min(score, 0.99) : score).toFixed(2);
}
