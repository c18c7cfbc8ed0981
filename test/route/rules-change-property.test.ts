import { expect, test } from "vitest";
import { create, update } from "../support/events.js";
import { changeRules, loaded } from "./rules-change.js";
import { startScenario } from "./scenario.js";

const NAMES = ["a", "b", "c", "d"];
const IDS = [1, 2, 3];
const SEEDS = Number(process.env.RULES_CHANGE_SEEDS ?? 15);

function picker(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1);
  return <T>(choices: readonly T[]) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return choices[Math.floor((state / 2 ** 32) * choices.length)];
  };
}
type Pick = ReturnType<typeof picker>;

/** A table takes its owners only from those before it, in an order of this set's own. */
function randomRules(pick: Pick) {
  const tables: Record<string, object> = {};
  for (let left = NAMES; left.length > pick([0, 0, 0, 1]); left = left.filter((name) => !(name in tables))) {
    const earlier = Object.keys(tables);
    const entry = () => ({
      table: pick(earlier),
      via: pick(["x", "y"]),
      when: pick([undefined, undefined, { kind: 1 }]),
    });
    const parent = () => ({ ...entry(), all_owners: true });
    const store = pick(["store", "shop"]);
    const roots = [{ store }, { store }, { shared: true }, { store, shared: { when: { kind: 1 } } }];
    const linked = () => [
      { parent: parent() },
      { parent: [parent(), parent()] },
      { store, parent: parent() },
      { claimed_by: entry() },
      { claimed_by: [entry(), entry()] },
      pick(roots),
    ];
    const where = pick([undefined, undefined, undefined, { hidden: false }]);
    tables[pick(left)] = { key: "id", where, ...pick<object>(earlier.length === 0 ? roots : linked()) };
  }
  return tables;
}

function randomRow(pick: Pick, table: string, id: number) {
  const store = () => pick(["north", "north2", "south", "south", "unmapped", null]);
  const pointer = () => pick([...IDS, ...IDS, 9, null]);
  const [kind, hidden] = [pick([1, 2]), pick([false, false, true])];
  return { id, store: store(), shop: store(), x: pointer(), y: pointer(), kind, hidden, text: `of-${table}-${id}` };
}

test.each(Array.from({ length: SEEDS }, (_, at) => at + 1))(
  "applying random rules gives what they would have given from the start: seed %i",
  async (seed) => {
    const pick = picker(seed);
    const [first, other] = [randomRules(pick), randomRules(pick)];
    const second = seed % 3 === 0 ? withOneFilter(pick, first) : other;
    const events = NAMES.flatMap((table) => IDS.map((id) => create(table, randomRow(pick, table, id))));
    const history = pick(["keep", "purge"] as const);
    const [changed, fresh] = [await startScenario({ tables: first }), await startScenario({ tables: second })];
    if (seed % 5 === 0) changed.goStepwise();
    await Promise.all([changed.play(...events), fresh.play(...events)]);
    await changeRules(changed, second, history);
    expect(loaded(changed)).toEqual(loaded(fresh));
    for (const tenant of history === "purge" ? ["t1", "t2"] : []) {
      const texts = (p: typeof fresh) => [...new Set(p.lakeText(tenant).match(/of-\w-\d/g))].sort();
      expect(texts(changed)).toEqual(texts(fresh));
    }

    // The links and the tallies must be right too, which only later events show.
    const later = Object.keys(second).map((table) => update(table, randomRow(pick, table, pick(IDS))));
    await Promise.all([changed.play(...later), fresh.play(...later)]);
    expect(loaded(changed)).toEqual(loaded(fresh));
  },
);

function withOneFilter(pick: Pick, tables: Record<string, object>) {
  const name = pick(Object.keys(tables));
  return { ...tables, [name]: { ...tables[name], where: { kind: 2 } } };
}
