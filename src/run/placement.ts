import { groupBy } from "../base/group-by.js";
import type { Offer } from "../state/routers.js";

/**
 * Says which process should route each source that is on offer. Every process works this out for itself, from the same
 * offers. Where two disagree for a moment, the source's job decides.
 *
 * A source stays where it is, unless its process has at least two more than another that could take it.
 */
export function placeSources(offers: readonly Offer[]): Map<string, string> {
  const sorted = offers.toSorted((a, b) => compare(a.source, b.source) || compare(a.router, b.router));
  const bySource = groupBy(sorted, ({ source }) => source);
  const placed = new Map<string, string>();
  const counts = new Map<string, number>();
  const countOf = (router: string | undefined): number => counts.get(router ?? "") ?? 0;
  const place = ({ source, router }: Offer): void => {
    const former = placed.get(source);
    if (former !== undefined) counts.set(former, countOf(former) - 1);
    counts.set(router, countOf(router) + 1);
    placed.set(source, router);
  };

  for (const offer of sorted) if (offer.holds) place(offer);
  for (const [source, candidates] of bySource) {
    // A source that fails everywhere goes round, since the fault may end on one machine first.
    const [best] = candidates.toSorted((a, b) => a.failedAt - b.failedAt || countOf(a.router) - countOf(b.router));
    if (best !== undefined && !placed.has(source)) place(best);
  }

  const gainOf = ({ source, router }: Offer): number => countOf(placed.get(source)) - countOf(router);
  const sound = sorted.filter(({ failedAt }) => failedAt === 0);
  // Each move makes the counts more even, so this ends.
  for (;;) {
    const move = sound.reduce((best, offer) => (best && gainOf(best) > gainOf(offer) ? best : offer), sound[0]);
    if (move === undefined || gainOf(move) < 2) return placed;
    place(move);
  }
}

/** The same on every machine, which a locale's order is not. */
function compare(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
