import type { Delete, Event, Rejected, Upsert } from "../decode/event.js";
import { pointersIn } from "../decode/event.js";
import { placeOf } from "../decode/place.js";
import { firstHomeOf, type Home } from "../decode/table-names.js";
import { UNCHANGED } from "../model/link.js";
import type { Problem } from "../model/problem.js";
import type { Stamp } from "../model/version.js";
import { comparisonsFor } from "../ownership/links.js";
import { tableOf } from "../ownership/rules.js";
import type { View, Window } from "../ownership/window.js";
import { copyOutOfChunk } from "../rows/catalog.js";
import { isOlder } from "../rows/order.js";
import { type Scope, schemasOf } from "../rows/scope.js";
import { isNewest } from "../rows/timeline.js";
import { storable } from "../values/key.js";
import { replayLater } from "./schedule.js";

// Two databases or schemas may each have a table of one name, and each of those an order 1. Taking one for the other
// would hand the first order's items to the second's tenant. So a table takes events from one home:
// - Its database is the first that was seen for it, or for any table that it is related to.
// - Its schema is the one that it names, or else the first that was seen for the account.
// - If it lists several schemas, it is taken to have moved from one to the next, until events show two tables at once.
// - Names that the source declares as `moved` are one name, and need no evidence.

function schemaIn({ rules }: View, schema: string, table: string): string {
  return firstHomeOf({ database: null, schema }, table, rules.moves).schema ?? schema;
}

function databaseIn({ rules }: View, database: string, table: string): string {
  return firstHomeOf({ database, schema: null }, table, rules.moves).database ?? database;
}

function listedFor(view: View, scope: Scope): string[] {
  const listed = schemasOf(tableOf(view.rules, scope.table), scope);
  return [...new Set(listed.map((schema) => schemaIn(view, schema, scope.table)))];
}

/** The databases that a table, and those related to it, have taken events from. */
function databasesOf({ catalog, rules }: View, { account, table }: Scope): string[] {
  return (rules.related.get(table) ?? [table]).flatMap(
    (name) => catalog.findScope(account.name, name)?.facts.database ?? [],
  );
}

/** Whether a table has taken events from a schema. */
function hasBeenIn(view: View, { facts, table }: Scope, schema: string): boolean {
  const known = [facts.schema, ...facts.handovers.map(({ from }) => from)];
  return known.some((one) => one !== null && schemaIn(view, one, table) === schema);
}

/** Whether a message that cannot be applied is about the table's own rows. Learns nothing from it. */
export function isAtHome(view: View, scope: Scope, { database = null, schema = null }: Event | Rejected): boolean {
  if (refusalByName(view, scope, { database, schema }) !== undefined) return false;
  if (schema === null || scope.facts.schema === null) return true;
  const own = schemaIn(view, schema, scope.table);
  return hasBeenIn(view, scope, own) && !scope.facts.rivals.includes(own);
}

/** Why an event is not the table's own. If it is, the table learns its home from it. */
export function refusalOfHome(window: Window, scope: Scope, event: Event, stamp: Stamp): Problem | undefined {
  const { database, schema, table } = event;
  if (schema === null || (scope.trustedHome?.schema === schema && scope.trustedHome.database === database)) return;
  const { catalog, rules } = window;
  const { account } = scope;
  if (listedFor(window, scope).length === 0) {
    // It could be the table itself, or the namesake that the pattern is meant for.
    if (rules.ignoreTables.matchesInFull(event, table)) {
      return { code: "listed_and_ignored", seen: storable(`${schema}.${table}`), table };
    }
    account.schema = copyOutOfChunk(schema);
    catalog.changed.accounts.add(account);
    if (window.counts.quarantined > 0 && rules.ignoreTables.hasFullPatterns) replayLater(window, "unknown_table");
  }
  const byName = refusalByName(window, scope, event);
  if (byName !== undefined) return byName;

  const own = schemaIn(window, schema, table);
  const { parents = [], claims = [] } = tableOf(rules, table) ?? {};
  const namedWithList = [...parents, ...claims]
    .map((reference) => catalog.scope(account.name, reference.table))
    .filter((named) => listedFor(window, named).length > 1);
  const hasList = listedFor(window, scope).length > 1;
  const astray = namedWithList.find(
    (named) => !findsNamedAtHome(window, named, schemaIn(window, schema, named.table), event),
  );
  if (astray !== undefined) return namesake(astray.table, schema);
  if (hasList && !isOneTable(window, scope, own, event, stamp)) return namesake(table, schema);

  if (scope.facts.database === null && database !== null) catalog.learn(scope, { database });
  if (scope.facts.schema === null) catalog.learn(scope, { schema: own });
  if (!scope.schemas.includes(own)) {
    scope.schemas = [...scope.schemas, copyOutOfChunk(own)];
    catalog.changed.scopes.add(scope);
  }
  if (!hasList && namedWithList.length === 0) scope.trustedHome = copyOutOfChunk({ database, schema });
}

function refusalByName(view: View, scope: Scope, { database, schema }: Home): Problem | undefined {
  if (schema === null) return undefined;
  const { table } = scope;
  const differs = (other: string): boolean =>
    database !== null && databaseIn(view, database, table) !== databaseIn(view, other, table);
  const expected = databasesOf(view, scope).find(differs);
  if (expected !== undefined) {
    return { code: "other_database", seen: storable(`${database}.${schema}.${table}`), database: storable(expected) };
  }
  const listed = listedFor(view, scope);
  if (listed.length === 0 || listed.includes(schemaIn(view, schema, table))) return undefined;
  return { code: "other_schema", seen: storable(`${schema}.${table}`), schemas: listed.map(storable) };
}

function namesake(table: string, schema: string): Problem {
  return { code: "namesake", seen: storable(`${schema}.${table}`), table };
}

/** A child or a claim, in a schema that the named table lists, names a row of that schema, not of another in the list. */
function findsNamedAtHome(window: Window, parent: Scope, schema: string, event: Event): boolean {
  if (!listedFor(window, parent).includes(schema)) return true;
  // The child is early, and will wait for its parent. Rows from another schema must not release it.
  if (parent.facts.schema === null) window.catalog.learn(parent, { schema });
  if (!hasBeenIn(window, parent, schema) || parent.facts.rivals.includes(schema)) return false;
  // New rows alone would come from a second shard too, and its child would then name its own row of this key.
  const handover = parent.facts.handovers.at(-1);
  const isNewHome = schemaIn(window, parent.facts.schema ?? schema, parent.table) === schema;
  if (handover?.confirmed !== false || !isNewHome || event.kind !== "upsert") return true;
  return pointersIn(event).every((pointer) => {
    if (pointer.table !== parent.table) return true;
    const row = window.rows.find(
      parent,
      pointer.key,
      pointer.hash,
      comparisonsFor(window, parent, pointer, event.types),
    );
    return row === undefined || row.isUnseen || !isOlder(row, handover.at, parent);
  });
}

/** Whether the events so far, with this one, fit a single table that has moved. */
function isOneTable(window: Window, scope: Scope, schema: string, event: Event, stamp: Stamp): boolean {
  const { catalog } = window;
  const { facts, table } = scope;
  if (facts.schema === null) return true;
  if (facts.rivals.includes(schema)) return false;
  const present = schemaIn(window, facts.schema, table);
  const handovers = facts.handovers.filter(({ from }) => schemaIn(window, from, table) !== present);

  if (!hasBeenIn(window, scope, schema)) {
    // A snapshot of a shard looks just like one of a table that has moved.
    const follows = event.op !== "r" && scope.schemas.length > 0 && isNewest(stamp, scope);
    const evidence = evidenceOf(window, scope, event, stamp, stamp);
    if (!follows || evidence === "another_row") {
      catalog.learn(scope, { rivals: [...facts.rivals, schema] });
      return false;
    }
    const handover = { from: present, at: stamp, confirmed: evidence === "same_row" };
    catalog.learn(scope, { schema, handovers: [...facts.handovers, handover] });
    replayLater(window, "unknown_table");
    return true;
  }
  const left = handovers.find(({ from }) => schemaIn(window, from, table) === schema);
  const last = handovers.at(-1);
  const evidence = last && !left ? evidenceOf(window, scope, event, stamp, last.at) : "none";
  if (evidence === "same_row" && last?.confirmed === false) {
    catalog.learn(scope, { handovers: facts.handovers.map((one) => ({ ...one, confirmed: true })) });
    replayLater(window, "unknown_table");
  }
  const fits = left ? isOlder(stamp, left.at, scope) : evidence !== "another_row";
  // By now the table has rows from both schemas, and nothing tells which is which. So it takes neither's events.
  if (!fits) catalog.learn(scope, { rivals: listedFor(window, scope) });
  return fits;
}

type Evidence = "same_row" | "another_row" | "none";

/** Whether an event speaks of the row that had its key before the table `arrived` in its schema. */
function evidenceOf(window: Window, scope: Scope, event: Event, stamp: Stamp, arrived: Stamp): Evidence {
  if (event.kind === "truncate") return "none";
  const row = window.rows.find(scope, event.key, event.keyHash, event.types.key);
  if (row === undefined || row.isUnseen || row.arrival >= arrived.arrival || isOlder(stamp, row, scope)) return "none";
  if (event.op === "c") return row.exists || window.rules.parents.has(scope.table) ? "another_row" : "none";
  const was = event.kind === "upsert" && event.op === "r" ? event.place : placeBefore(window, event, stamp);
  return was !== undefined && row.isMovedTo(was) ? "another_row" : "same_row";
}

function placeBefore({ rules }: Window, event: Upsert | Delete, { rank }: Stamp): Rejected["place"] {
  const { table, before, shape, types } = event;
  const config = rules.tables.get(table);
  // Only MySQL is sure to log the whole of a deleted row.
  if (before === null || config === undefined || (event.kind === "delete" && !rank?.startsWith("m"))) return undefined;
  const place = placeOf({ row: before, table: config, shape, types });
  return place.link !== UNCHANGED && place.link.kind === "unknown" ? undefined : place;
}
