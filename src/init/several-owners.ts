import { groupBy } from "../base/group-by.js";
import { idOf } from "./catalog.js";
import { fullName, listOf } from "./names.js";
import type { Rule, TablePlan } from "./rule.js";

/** The tables whose children need `all_owners`, by `idOf`. */
export interface SeveralOwners {
  /** Once their proposals are accepted. */
  readonly proposed: ReadonlySet<string>;
  /** Once the user shares the rows that have no store, in them or above them. */
  readonly ifShared: ReadonlySet<string>;
}

export function severalOwners(plans: readonly TablePlan[]): SeveralOwners {
  const widens = ({ shared, claims }: Rule): boolean => shared !== undefined || claims !== undefined;
  const proposed = plans.filter(({ choices }) => choices.some(widens));
  const optional = plans.filter(({ option }) => option?.rule.shared);
  const ids = (starts: readonly TablePlan[]): Set<string> =>
    new Set(withDescendants(plans, starts).map(({ table }) => idOf(table)));
  return { proposed: ids(proposed), ifShared: ids(optional) };
}

/** Says what each `all_owners` would mean, in the decision that makes it necessary. */
export function withOwnerWarnings(plans: readonly TablePlan[]): TablePlan[] {
  const { proposed } = severalOwners(plans);
  return plans.map((plan): TablePlan => {
    const { problem, option } = plan;
    if (option?.rule.shared) {
      const below = withDescendants(plans, [plan]).slice(1);
      if (below.length === 0) return plan;
      const names = listOf(below.map(({ table }) => table.name));
      const message = `${option.message} Every customer then gets their children too, so also uncomment the all_owners that leads here in ${names}.`;
      return { ...plan, option: { ...option, message } };
    }
    const above = parentsOf(plan).filter(({ target }) => proposed.has(idOf(target)));
    if (problem === undefined || above.length === 0) return plan;
    const names = [...new Set(above.map(({ target }) => fullName(target)))].join(" or ");
    const warning = `A row of ${names} can have several owners, and all_owners gives this table's rows to each.`;
    return { ...plan, problem: `${problem} ${warning} That is wrong for what is private, such as sessions.` };
  });
}

function parentsOf({ choices, option }: TablePlan): NonNullable<Rule["parents"]> {
  return [...choices, option?.rule ?? {}].flatMap(({ parents = [] }) => parents);
}

function withDescendants(plans: readonly TablePlan[], starts: readonly TablePlan[]): TablePlan[] {
  const edges = plans.flatMap((child) => parentsOf(child).map(({ target }) => ({ child, target })));
  const children = groupBy(edges, ({ target }) => idOf(target));
  const found = new Set(starts);
  for (const { table } of found) for (const { child } of children.get(idOf(table)) ?? []) found.add(child);
  return [...found];
}
