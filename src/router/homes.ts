import type { Delete, Event, Rejected, Upsert } from "../decode/event.js";
import { placeOf } from "../decode/place.js";
import { firstHomeOf, type Home } from "../decode/table-names.js";
import type { Stamp } from "../model/version.js";
import { parentTableOf, type Window } from "../ownership/window.js";
import { kept, type Scope, schemasOf } from "../rows/catalog.js";
import { isOlder } from "../rows/order.js";
import { isNewest } from "../rows/timeline.js";
import { storable } from "../values/key.js";

// Two databases or schemas may each have a table of one name, and each of those an order 1. Taking one for the other
// would hand the first order's items to the second's tenant. So a table takes events from one home:
// - Its database is the first that was seen for it, or for any table that it is related to.
// - Its schema is the one that it names, or else the first that was seen for the account.
// - If it lists several schemas, it is taken to have moved from one to the next, until events show two tables at once.
// - Names that the source declares as `moved` are one name, and need no evidence.

const APART = "give each its own account, with account: { field: source.db } or source.schema";

function schemaIn({ rules }: Window, schema: string, table: string): string {
  return firstHomeOf({ database: null, schema }, table, rules.moves).schema ?? schema;
}

function databaseIn({ rules }: Window, database: string, table: string): string {
  return firstHomeOf({ database, schema: null }, table, rules.moves).database ?? database;
}

function listedFor(window: Window, scope: Scope): string[] {
  const { tables, formerTables } = window.rules;
  const listed = schemasOf(tables.get(scope.table) ?? formerTables.get(scope.table), scope);
  return [...new Set(listed.map((schema) => schemaIn(window, schema, scope.table)))];
}

function rootOf({ memory, rules }: Window, { account, table }: Scope): Scope {
  return memory.scope(account.name, rules.roots.get(table) ?? table);
}

/** Whether a table has taken events from a schema. */
function hasBeenIn(window: Window, { facts, table }: Scope, schema: string): boolean {
  const known = [facts.schema, ...facts.handovers.map(({ from }) => from)];
  return known.some((one) => one !== null && schemaIn(window, one, table) === schema);
}

/** Whether a message that cannot be applied is about the table's own rows. Learns nothing from it. */
export function isAtHome(window: Window, scope: Scope, { database = null, schema = null }: Event | Rejected): boolean {
  if (refusalByName(window, scope, { database, schema }) !== undefined) return false;
  if (schema === null || scope.facts.schema === null) return true;
  const own = schemaIn(window, schema, scope.table);
  return hasBeenIn(window, scope, own) && !scope.facts.rivals.includes(own);
}

/** Why an event is not the table's own. If it is, the table learns its home from it. */
export function refusalOfHome(window: Window, scope: Scope, event: Event, stamp: Stamp): string | undefined {
  const { database, schema, table } = event;
  if (schema === null || (scope.trustedHome?.schema === schema && scope.trustedHome.database === database)) return;
  const { memory, rules } = window;
  const { account } = scope;
  const root = rootOf(window, scope);
  if (listedFor(window, scope).length === 0) {
    // It could be the table itself, or the namesake that the pattern is meant for.
    if (rules.ignoreTables.matchesInFull(event, table)) {
      return `${storable(`${schema}.${table}`)} fits a pattern under ignore_tables, and ${table} is under tables. Give ${table} its schema`;
    }
    account.schema = kept(schema);
    memory.changed.accounts.add(account);
    if (window.counts.quarantined > 0 && rules.ignoreTables.hasFullPatterns) window.replayLater("unknown_table");
  }
  const byName = refusalByName(window, scope, event);
  if (byName !== undefined) return byName;

  const own = schemaIn(window, schema, table);
  const parentTable = parentTableOf(rules, table);
  const parent = parentTable === undefined ? undefined : memory.scope(account.name, parentTable);
  const parentHasList = parent !== undefined && listedFor(window, parent).length > 1;
  const hasList = listedFor(window, scope).length > 1;
  if (parentHasList && !findsParentAtHome(window, parent, schemaIn(window, schema, parent.table), event)) {
    return refusalOfNamesake(parent.table, schema);
  }
  if (hasList && !isOneTable(window, scope, own, event, stamp)) return refusalOfNamesake(table, schema);

  if (root.facts.database === null && database !== null) memory.learn(root, { database });
  if (scope.facts.schema === null) memory.learn(scope, { schema: own });
  if (!scope.schemas.includes(own)) {
    scope.schemas = [...scope.schemas, kept(own)];
    memory.changed.scopes.add(scope);
  }
  if (!hasList && !parentHasList) scope.trustedHome = kept({ database, schema });
}

function refusalByName(window: Window, scope: Scope, { database, schema }: Home): string | undefined {
  if (schema === null) return undefined;
  const { table } = scope;
  const expected = rootOf(window, scope).facts.database;
  if (
    database !== null &&
    expected !== null &&
    databaseIn(window, database, table) !== databaseIn(window, expected, table)
  ) {
    const seen = storable(`${database}.${schema}.${table}`);
    return (
      `${seen} is not in the database ${storable(expected)}. To read both databases, ${APART}. ` +
      `If it is the same database, renamed, say so under the source's moved. Otherwise put ${seen} under ignore_tables`
    );
  }
  const listed = listedFor(window, scope);
  if (listed.length === 0 || listed.includes(schemaIn(window, schema, table))) return undefined;
  const seen = storable(`${schema}.${table}`);
  return (
    `${seen} is not in the schema ${listed.map(storable).join(" or ")}. To read both, as for shards, ${APART}. ` +
    `If it is the same table, moved, say so under the source's moved. Otherwise put ${seen} under ignore_tables`
  );
}

function refusalOfNamesake(table: string, schema: string): string {
  return (
    `${storable(`${schema}.${table}`)} may be another table than the ${table} of its other listed schemas. To read both, ` +
    `as for shards, ${APART}. If the table really moved, say so under the source's moved`
  );
}

/** A child in a schema that its parent's table lists names a row of that schema, not of another in the list. */
function findsParentAtHome(window: Window, parent: Scope, schema: string, event: Event): boolean {
  if (!listedFor(window, parent).includes(schema)) return true;
  // The child is early, and will wait for its parent. Rows from another schema must not release it.
  if (parent.facts.schema === null) window.memory.learn(parent, { schema });
  if (!hasBeenIn(window, parent, schema) || parent.facts.rivals.includes(schema)) return false;
  // New rows alone would come from a second shard too, and its child would then name its own row of this key.
  const handover = parent.facts.handovers.at(-1);
  const isNewHome = schemaIn(window, parent.facts.schema ?? schema, parent.table) === schema;
  if (handover?.confirmed !== false || !isNewHome || event.kind !== "upsert" || !event.parentKey) return true;
  const row = window.find(parent, event.parentKey, event.parentKeyHash, event.types.via);
  return row === undefined || row.arrival === 0 || !isOlder(row, handover.at, parent);
}

/** Whether the events so far, with this one, fit a single table that has moved. */
function isOneTable(window: Window, scope: Scope, schema: string, event: Event, stamp: Stamp): boolean {
  const { memory } = window;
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
      memory.learn(scope, { rivals: [...facts.rivals, schema] });
      return false;
    }
    const handover = { from: present, at: stamp, confirmed: evidence === "same_row" };
    memory.learn(scope, { schema, handovers: [...facts.handovers, handover] });
    window.replayLater("unknown_table");
    return true;
  }
  const left = handovers.find(({ from }) => schemaIn(window, from, table) === schema);
  const last = handovers.at(-1);
  const evidence = last && !left ? evidenceOf(window, scope, event, stamp, last.at) : "none";
  if (evidence === "same_row" && last?.confirmed === false) {
    memory.learn(scope, { handovers: facts.handovers.map((one) => ({ ...one, confirmed: true })) });
    window.replayLater("unknown_table");
  }
  const fits = left ? isOlder(stamp, left.at, scope) : evidence !== "another_row";
  // By now the table has rows from both schemas, and nothing tells which is which. So it takes neither's events.
  if (!fits) memory.learn(scope, { rivals: listedFor(window, scope) });
  return fits;
}

type Evidence = "same_row" | "another_row" | "none";

/** Whether an event speaks of the row that had its key before the table `arrived` in its schema. */
function evidenceOf(window: Window, scope: Scope, event: Event, stamp: Stamp, arrived: Stamp): Evidence {
  if (event.kind === "truncate") return "none";
  const row = window.find(scope, event.key, event.keyHash, event.types.key);
  if (row === undefined || row.arrival === 0 || row.arrival >= arrived.arrival || isOlder(stamp, row, scope))
    return "none";
  if (event.op === "c") return row.exists || window.rules.parents.has(scope.table) ? "another_row" : "none";
  const was = event.kind === "upsert" && event.op === "r" ? event : placeBefore(window, event, stamp);
  return was !== undefined && row.isMovedTo(was) ? "another_row" : "same_row";
}

function placeBefore({ rules }: Window, event: Upsert | Delete, { rank }: Stamp): Rejected["place"] {
  const { table, before, shape, types } = event;
  const config = rules.tables.get(table);
  // Only MySQL is sure to log the whole of a deleted row.
  if (before === null || config === undefined || (event.kind === "delete" && !rank?.startsWith("m"))) return undefined;
  const place = placeOf(before, config, shape, types);
  return place.store === null && place.parentKey === null ? undefined : place;
}
