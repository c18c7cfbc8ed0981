import { groupBy } from "../base/group-by.js";
import type { KeyTypes } from "../decode/key-types.js";
import { keyTypesOf } from "../decode/key-types.js";
import type { EventPlace } from "../decode/place.js";
import { placeOf } from "../decode/place.js";
import { BY_PARENT, NO_LINK, UNCHANGED } from "../model/link.js";
import type { RulesChange, ScopeScan, Task } from "../model/task.js";
import { recount, setClaims } from "../ownership/claims.js";
import { retract, tenantsEverOf } from "../ownership/grounds.js";
import { endHolding } from "../ownership/holding.js";
import { setLink, setPlace } from "../ownership/links.js";
import type { Row } from "../ownership/row.js";
import { downstreamOf, tableOf } from "../ownership/rules.js";
import { isPlacement, locate, release, settle, tenantsOf, transfer } from "../ownership/settle.js";
import type { View, Window } from "../ownership/window.js";
import { forget } from "../rows/content.js";
import { eraseKey } from "../rows/keys.js";
import type { Scope } from "../rows/scope.js";
import { knownValues, parseImage } from "../rows/toast.js";
import { sameStore } from "../values/key-value.js";
import type { Shape } from "../values/shape.js";
import { asMapped } from "./intake.js";

// A change of rules needs no snapshot, since the state has every row's image. It goes over the tables that have changed, and
// all whose owners depend on theirs, in three steps. Each takes the tables in order, those that give owners first.
//
//   relink     reads each row's link and claims from its image, and puts the row in doubt. Nothing is delivered.
//   forget     withdraws the rows of the tables that have left, and ends their claims.
//   resettle   ends the doubt, and settles the row. By then all that it depends on has been settled under the new rules.
//
// No input is read until all three are done, and a row in doubt is sent to nobody. So nothing is delivered under a mixture.

/** Takes what is left of an earlier change off the agenda, and gives the tasks of both. */
export function tasksOfChange(window: Window, change: RulesChange): Task[] {
  const { catalog, rules } = window;
  const byTable = groupBy(catalog.scopes.values(), ({ table }) => table);
  const scopesOf = (tables: readonly string[]): Scope[] => tables.flatMap((table) => byTable.get(table) ?? []);
  const scanOf = ({ id }: Scope): ScopeScan => ({ scope: id, after: [0, 0] });
  if (change.purges) for (const scope of scopesOf(change.removed)) retractTable(window, scope);
  const { links, claims, removed, purges } = withUnfinished(window, change);
  const affected = scopesOf(downstreamOf(rules, [...links, ...claims]));
  for (const scope of affected) followIgnoreCase(window, scope);
  const readsOf = ({ table }: Scope): "links" | "claims" | "nothing" =>
    links.includes(table) ? "links" : claims.includes(table) ? "claims" : "nothing";
  // Relinking a row ends the claims that it no longer makes. The claimed row must be in doubt by then, or it would leave its
  // tenant at once: with no purge, and although a claim of the new rules may be about to keep it there.
  const mayHaveClaims = ({ table }: Scope): boolean =>
    tableOf(rules, table)?.isClaimed || (links.includes(table) && claims.length > 0);
  return [
    ...affected.filter(mayHaveClaims).map((scope): Task => ({ kind: "relink", reads: "nothing", ...scanOf(scope) })),
    ...affected.map((scope): Task => ({ kind: "relink", reads: readsOf(scope), ...scanOf(scope) })),
    ...scopesOf(removed).map((scope): Task => ({ kind: "forget", ...scanOf(scope) })),
    ...affected.map(
      (scope): Task => ({
        kind: "resettle",
        purgesThrough: purges ? catalog.progress.lastOrder : null,
        ...scanOf(scope),
      }),
    ),
  ];
}

/**
 * A run may start with a further change while an apply is half done. Taken one after the other, the second would settle rows
 * that the first has not relinked yet. So the two become one, which starts again with the tables that are not finished.
 */
function withUnfinished({ catalog }: Window, change: RulesChange): RulesChange {
  const { agenda } = catalog.progress;
  const [links, claims, removed] = [[...change.links], [...change.claims], new Set(change.removed)];
  let { purges } = change;
  for (const task of agenda.splice(0)) {
    if (task.kind !== "relink" && task.kind !== "resettle" && task.kind !== "forget") {
      agenda.push(task);
      continue;
    }
    const table = catalog.scopes.get(task.scope)?.table ?? "";
    if (task.kind === "forget") removed.add(table);
    else if (task.kind === "relink" && task.reads === "links") links.push(table);
    else claims.push(table);
    if (task.kind === "resettle") purges ||= task.purgesThrough !== null;
  }
  return { links, claims, removed: [...removed], purges };
}

/** A table's comparisons come from its events, and would otherwise follow `ignore_case` only with the next. */
function followIgnoreCase({ catalog, rules }: Window, scope: Scope): void {
  const table = tableOf(rules, scope.table);
  if (table === undefined || table.ignoreCase === scope.facts.keyComparisons.includes("caseless")) return;
  catalog.learn(scope, { keyComparisons: keyTypesOf(table, null).key });
}

/** This reaches the lines of deleted rows too, which no row remembers. */
function retractTable(window: Window, { account, table }: Scope): void {
  const through = window.catalog.progress.lastOrder;
  retract(window, tenantsEverOf(window, account.name), { ended: "all", account: account.name, table, through });
}

export interface Reread {
  readonly place: EventPlace;
  readonly types: KeyTypes;
}

const shapes = new Map<string, Shape>();
const MAX_SHAPES = 1000;

/** What the rules in force make of a row's newest values. Undefined if it has none. */
export function reread(view: View, row: Row): Reread | undefined {
  const table = tableOf(view.rules, row.table);
  const values = row.content.state === "cascaded" ? row.content.values : (row.held ?? row.live);
  const image = values && knownValues(row);
  if (table === undefined || values === null || image === null) return undefined;
  if (shapes.size === MAX_SHAPES) shapes.clear();
  if (values.shape !== null && !shapes.has(values.shape)) shapes.set(values.shape, JSON.parse(values.shape));
  const shape = shapes.get(values.shape ?? "") ?? null;
  const types = keyTypesOf(table, shape);
  return {
    place: asMapped(view, row.scope.account.name, placeOf({ row: parseImage(image), table, shape, types })),
    types,
  };
}

/** The rows that `read` names must have been fetched. `hasNewLinks` says that the table's rows get their owners in another way. */
export function relink(window: Window, row: Row, read: Reread | undefined, hasNewLinks: boolean): void {
  let changed = false;
  if (read !== undefined) changed = setPlace(window, row, placeToSet(row, read.place, hasNewLinks), read.types, null);
  else if (hasNewLinks) {
    // With no image to read, a deleted row keeps its last owner. It lets go of its parent, which may now be its own child.
    // Its held versions are dropped, since that owner may not be theirs under the new rule.
    endHolding(window, row, "superseded");
    const keepsRule =
      row.link.kind === "shared" || (row.link.kind === "claimed" && tableOf(window.rules, row.table)?.isClaimed);
    const store = row.ownStore ?? row.store;
    setLink(
      window,
      row,
      keepsRule ? row.link : store === null ? NO_LINK : { kind: "store", store },
      row.filtered,
      null,
      null,
    );
  }
  changed ||= row.link.kind === "parent" && row.parent?.doubts?.relinked === "changed";
  // A row may be met twice, if the scan is resumed.
  row.doubt({ relinked: changed ? "changed" : (row.doubts?.relinked ?? "same") });
  window.changes.row(row);
  recount(window, row, null);
}

function placeToSet(row: Row, place: EventPlace, hasNewLinks: boolean): EventPlace {
  const { link, parent } = place;
  // The row's link is from a discarded event, and newer than its image. Or the image has a placeholder where the link is.
  const keepsLink = row.past?.valuesLost || link === UNCHANGED || (link === BY_PARENT && parent === UNCHANGED);
  const isUndecided = link !== UNCHANGED && link.kind === "unknown";
  if (keepsLink && !hasNewLinks && !isUndecided) return { ...place, link: row.link, parent: UNCHANGED };
  if (link === UNCHANGED || parent === UNCHANGED)
    return { ...place, link: link === UNCHANGED || link === BY_PARENT ? NO_LINK : link, parent: null };
  // Looking the key up again would take an orphan from the earlier row that had that key to the present one.
  const keepsParent = row.hasParent(parent) && row.parent?.isUnseen === false && row.detachment !== "other_spelling";
  return keepsParent ? { ...place, parent: UNCHANGED } : place;
}

/** With `purgesThrough`, a tenant that loses the row loses its lines too, and its history up to that order. */
export function resettle(window: Window, row: Row, purgesThrough: number | null): void {
  const relinked = row.doubts?.relinked;
  if (relinked === undefined) return;
  const before = tenantsOf(row);
  const wasJoint = row.copies !== null;
  row.doubt({ relinked: undefined });
  window.changes.row(row);
  // A row that cannot be placed usually stays where it is. This one was put there by a rule that no longer holds.
  if (relinked === "changed") {
    const result = row.inDoubt ? undefined : locate(window, row);
    const keepsStore = result?.kind === "unmapped" && sameStore(result.store, row.store);
    if (result === undefined || !(isPlacement(result) || keepsStore)) transfer(window, row, null, null);
  }
  // Who loses the row must be known below, so it cannot wait for a task to deliver its earlier held versions.
  if (purgesThrough !== null && before.length > 0) release(window, row);
  settle(window, row);
  // A sole row whose link is as it was can only have followed a mapping, which has its own choice of what to keep.
  if (purgesThrough === null || (relinked === "same" && !wasJoint) || before.length === 0) return;
  const after = new Set(tenantsOf(row));
  const { scope, table, key } = row;
  retract(
    window,
    before.filter((tenant) => !after.has(tenant)),
    { ended: "all", account: scope.account.name, table, key, through: purgesThrough },
  );
}

/** Leaves nothing of a row but a digest of its key. Its folded events count as discarded. */
export function forgetRow(window: Window, row: Row): void {
  endHolding(window, row, "discarded");
  transfer(window, row, null, null);
  setClaims(window, row, [], null);
  setLink(window, row, NO_LINK, false, null, null);
  forget(row);
  Object.assign(row, { cause: null, exposure: null });
  eraseKey(row);
  window.changes.row(row);
}
