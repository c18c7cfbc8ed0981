/** The one name that `written` is most likely a slip for. Undefined if none is close, or if two are equally so. */
export function nearestName(written: string, names: readonly string[]): string | undefined {
  const wanted = lettersOf(written);
  // Two slips turn most short words into another word.
  const limit = wanted.length < 3 ? 0 : wanted.length < 7 ? 1 : 2;
  const [best, second] = names
    .map((name) => ({ name, slips: slipsBetween(wanted, lettersOf(name)) }))
    .filter(({ slips }) => slips <= limit)
    .sort((a, b) => a.slips - b.slips);
  return best?.slips === second?.slips ? undefined : best?.name;
}

function lettersOf(name: string): string[] {
  return [...name.toLowerCase().replace(/[\s_-]/g, "")];
}

/** How many letters must be added, dropped, changed or swapped with a neighbour to turn one word into the other. */
function slipsBetween(a: readonly string[], b: readonly string[]): number {
  const costs: number[][] = [];
  const cost = (i: number, j: number): number => costs[i]?.[j] ?? Number.POSITIVE_INFINITY;
  for (let i = 0; i <= a.length; i++) {
    const row: number[] = [i];
    costs.push(row);
    for (let j = 1; j <= b.length; j++) {
      const changed = cost(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]);
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? cost(i - 2, j - 2) + 1 : changed;
      row.push(Math.min(cost(i - 1, j) + 1, cost(i, j - 1) + 1, changed, swapped));
    }
  }
  return cost(a.length, b.length);
}
