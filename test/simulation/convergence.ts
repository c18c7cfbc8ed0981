import type { Values } from "./graph.js";
import type { View } from "./histories.js";
import { type Entry, isUpsert } from "./log.js";
import type { Mappings } from "./mappings.js";
import type { Oracle, Owners } from "./oracle.js";
import type { Policies } from "./policies.js";
import type { Tally } from "./tally.js";
import { Violation } from "./violation.js";
import type { HeldRows } from "./world.js";

interface Outcome extends Owners {
  readonly newest: Entry;
}

/** What each warehouse must hold once some messages have all been routed and loaded. */
export class Convergence {
  readonly #outcomes = new Map<string, Outcome>();

  constructor(
    private readonly oracle: Oracle,
    private readonly view: View,
    private readonly mappings: Mappings,
    private readonly policies: Policies,
    private readonly tally: Tally,
  ) {
    for (const id of oracle.histories.ids()) {
      const outcome = { ...oracle.outcome(id, view), newest: oracle.histories.newest(id, view) };
      this.#outcomes.set(id, outcome);
      if (isUpsert(outcome.newest)) tally.add(outcome.doubt ? `tolerated ${outcome.doubt}` : "exact rows");
      if (isUpsert(outcome.newest) && !outcome.doubt) this.#countRules(outcome);
    }
  }

  /** The rows that were not checked exactly. */
  get doubted() {
    return [...this.#outcomes].flatMap(([id, { doubt }]) => (doubt ? id : []));
  }

  check(tenant: string, held: HeldRows) {
    for (const id of held.keys()) {
      if (!this.#outcomes.has(id)) throw new Violation("convergence: an unknown row", `${tenant} has ${id}`);
    }
    for (const [id, { must, may, mayStay, newest }] of this.#outcomes) {
      const stores = this.mappings.active.of(tenant, newest.account);
      const found = held.get(id);
      if (must & stores) {
        if (found === undefined) throw new Violation("convergence: a row is missing", `${tenant} lacks ${id}`);
        compare(`${tenant} has ${id}`, found, this.policies.delivered(newest.table.name, newest.row.values, tenant));
        this.tally.add("rows compared");
      } else if (found !== undefined && !(may & stores) && !mayStay) {
        throw new Violation("convergence: a row is left over", `${tenant} has ${id} ${found.mark}`);
      }
    }
  }

  /** A rule counts as exercised when it has decided the owners of a row that is checked exactly. */
  #countRules({ newest, must }: Outcome) {
    const { table, links } = newest.row;
    const count = (trait: string, applies: unknown) => applies && this.tally.add(trait);
    count("where", links.isFiltered);
    if (links.store !== null || must === 0) return;
    count("claims", table.isClaimed);
    if (links.parent === undefined) return count("shared", links.isShared);
    const { id, key, reference } = links.parent;
    const { histories } = this.oracle;
    const rebirths = histories.rebirths(id, this.view);
    count("parent_lists", reference !== table.parents[0]);
    count("all_owners", reference.target.hasSeveralOwners);
    count("ignore_case", key !== histories.newest(id, this.view, isUpsert).row.values.id);
    count("reuse", rebirths.at(-1)?.removals[0]?.order > newest.order);
  }
}

function compare(what: string, found: Record<string, unknown>, values: Values) {
  const text = (value: unknown) => (value === null || value === undefined ? null : String(value));
  for (const column of new Set([...Object.keys(found), ...Object.keys(values)])) {
    const [is, should] = [text(found[column]), text(values[column])];
    if (is !== should) throw new Violation("convergence: a wrong value", `${what} with ${column} ${is}, not ${should}`);
  }
}
