import fc from "fast-check";
import { expect, it } from "vitest";
import { placeSources } from "../../src/run/placement.js";

/** Every router offers every source. `holders` has one for each source, or a dash. */
const offersOf = (routers: string, holders: string, failedAt: Record<string, number> = {}) =>
  [...holders].flatMap((holder, at) =>
    [...routers].map((router) => ({
      source: `s${at}`,
      router,
      holds: router === holder,
      failedAt: failedAt[router] ?? 0,
    })),
  );
const place = (...given: Parameters<typeof offersOf>) => {
  const placed = placeSources(offersOf(...given));
  return [...given[1]].map((_, at) => placed.get(`s${at}`)).join("");
};

it("evens out any start with the fewest moves, and then moves nothing", () => {
  const holders = fc.string({ unit: fc.constantFrom(..."abcde-"), minLength: 1, maxLength: 14 });
  fc.assert(
    fc.property(fc.constantFrom("a", "ab", "abc", "abcd"), holders, (routers, before) => {
      const after = place(routers, before);
      const countsIn = (text: string) => [...routers].map((one) => text.split(one).length - 1).sort((a, b) => b - a);
      const counts = countsIn(after);
      expect(counts[0] - counts.at(-1)).toBeLessThanOrEqual(1);
      const moved = [...before].filter((holder, at) => routers.includes(holder) && holder !== after[at]);
      expect(moved).toHaveLength(countsIn(before).reduce((sum, count, at) => sum + Math.max(0, count - counts[at]), 0));
      expect(place(routers, after)).toBe(after);
      expect(placeSources(offersOf(routers, before).reverse())).toEqual(placeSources(offersOf(routers, before)));
    }),
  );
});

it("keeps a source from a process in which it has failed, unless it has failed in all", () => {
  expect(place("ab", "aaa-", { b: 5 })).toBe("aaaa");
  expect(place("ab", "-", { a: 9, b: 5 })).toBe("b");
});

it("gives a source only to a process that offers it", () => {
  const offers = [...offersOf("a", "aaaa"), { source: "s0", router: "b", holds: false, failedAt: 0 }];
  expect(Object.fromEntries(placeSources(offers))).toEqual({ s0: "b", s1: "a", s2: "a", s3: "a" });
});
