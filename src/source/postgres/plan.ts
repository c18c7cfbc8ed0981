import { createHash } from "node:crypto";
import type { Tables } from "../../config/tables.js";
import { type Definition, pageKeyOf } from "./catalog.js";
import type { Cursor, Followed, Reread, Snapshot } from "./cursor.js";

// Decides which tables must be read, and in what order. No I/O.
//
// A table has a gap when some of its changes were never streamed: it is new or was out of the publication, the slot was
// lost, or DDL may have changed its rows' owners. Say that an order moved from store A to B in a gap, and now gets an item. The state still has the order in A, so the item
// would go to A's tenant. So a gap also covers the tables that get their owners from that one, each table's changes are left out
// until its snapshot begins, and snapshots go in the order of ownership. By the item's turn, the order has been read.

/** Past this many rows to read again, their tables are read whole. */
const MAX_REREADS = 5000;
const BEGUN = { after: null, rows: 0 };

/**
 * What a table needs. `again` is a whole snapshot that can follow the one in hand, and `whole` one that replaces it, as its
 * pages have other columns.
 */
type Need = { readonly partitions: readonly number[] } | "again" | "whole" | "gap";

export interface Situation {
  readonly tables: Tables;
  readonly definitions: ReadonlyMap<string, Definition>;
  readonly stopped: ReadonlyMap<string, string | null>;
  /** The tables of which the state may have rows. */
  readonly known: ReadonlySet<string>;
  /** The server's clock. */
  readonly time: number;
  /** Set if a transaction before this one may have changed a table before that was published. */
  readonly notBefore?: bigint;
}

function digest(parts: unknown): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("base64url").slice(0, 12);
}

function columnsDigest(definition: Definition, lastColumn: number): string {
  const columns = definition.columns.filter(({ number }) => number <= lastColumn);
  const parts = columns.map(({ number, name, type, modifier, expression }) => [
    number,
    name,
    type,
    modifier,
    expression,
  ]);
  return digest([parts, pageKeyOf(definition)]);
}

function followedOf(definition: Definition, rows: number | null): Followed {
  const { oid, membership, columns, ruleColumns, leaves } = definition;
  const lastColumn = Math.max(...columns.map(({ number }) => number));
  return {
    oid,
    membership: membership?.oid ?? 0,
    columns: columnsDigest(definition, lastColumn),
    lastColumn,
    altered: digest(columns.map(({ alteredIn }) => alteredIn)),
    ruleColumns: columns
      .filter(({ name }) => ruleColumns.includes(name))
      .map(({ name, number, expression, alteredIn }) => [name, digest([number, expression]), alteredIn]),
    leaves: leaves.map(({ oid, file, attachedIn }) => [oid, `${file} ${attachedIn}`]),
    rows,
  };
}

/** Whether a table is as it was when the plan was last made. */
export function isAsPlanned({ plan }: Cursor, definition: Definition): boolean {
  const was = plan.tables.find(([name]) => name === definition.name)?.[1];
  return was !== undefined && JSON.stringify(was) === JSON.stringify(followedOf(definition, was.rows));
}

/** ALTER TABLE changes rows and logs nothing of them, and neither does anything that is done to a partition as a whole. */
function needOf(was: Followed | undefined, definition: Definition, isBeingSwept: boolean): Need {
  const now = followedOf(definition, null);
  if (was?.oid !== now.oid || was.membership !== now.membership) return "gap";
  const [before, after] = [new Map(was.leaves), new Map(now.leaves)];
  const isRewritten = was.leaves.some(([oid, file]) => (file === null ? !after.has(oid) : after.get(oid) !== file));
  const hasNewOwners = was.ruleColumns.some(([name, made, alteredIn]) => {
    const column = now.ruleColumns.find(([one]) => one === name);
    return column !== undefined && (column[1] !== made || (isRewritten && column[2] !== alteredIn));
  });
  // Rows that have left with one partition may have come back, with other owners, in one that was filled before it was attached.
  const cameFilled = definition.leaves.some(
    ({ oid, wasAttached, attachedIn }) => wasAttached && !before.get(oid)?.endsWith(` ${attachedIn}`),
  );
  if (hasNewOwners || (cameFilled && (isRewritten || isBeingSwept))) return "gap";
  const added = definition.columns.filter(({ number }) => number > was.lastColumn);
  if (columnsDigest(definition, was.lastColumn) !== was.columns) return "whole";
  if (added.some(({ name, expression }) => definition.filled.includes(name) || expression !== null)) return "whole";
  // A table's own truncate is logged, and VACUUM FULL changes no value. Neither alters a column.
  if (isRewritten && was.altered !== now.altered) return "whole";
  if (isRewritten && definition.isPartitioned) return "again";
  return { partitions: [...after.keys()].filter((oid) => !before.get(oid)) };
}

/** Whether a table has had no change that the log lacks, since the plan was last made. */
export function isUpToDate({ plan }: Cursor, definition: Definition): boolean {
  const need = needOf(new Map(plan.tables).get(definition.name), definition, false);
  return typeof need === "object" && need.partitions.length === 0;
}

/** For each table, those that it gets its owners from. */
export function ownersOf(tables: Tables): Map<string, string[]> {
  const above = new Map([...tables].map(([name, { parents }]) => [name, parents.map(({ table }) => table)]));
  for (const [name, { claims }] of tables) for (const { table } of claims) above.get(table)?.push(name);
  return above;
}

/** The configuration has no cycle. */
export function inOrderOfOwnership(above: ReadonlyMap<string, readonly string[]>): string[] {
  const ordered = new Set<string>();
  const add = (name: string): void => {
    if (ordered.has(name)) return;
    for (const other of above.get(name) ?? []) add(other);
    ordered.add(name);
  };
  for (const name of above.keys()) add(name);
  return [...ordered];
}

/** Follows the tables as they are defined now, and adds the snapshots that they need or that are `wanted`. Call it between transactions. */
export function replan(cursor: Cursor, situation: Situation, wanted: ReadonlyMap<string, "whole" | "gap">): Cursor {
  const { tables, definitions, stopped, known, time, notBefore } = situation;
  const { plan } = cursor;
  const before = new Map(plan.tables);
  const above = ownersOf(tables);
  const order = inOrderOfOwnership(above);
  const overflows = new Set(hasTooManyRereads(cursor) ? plan.rereads.map(({ table }) => table) : []);
  const staleAfterGap = new Set<string>();
  const anew = new Set<string>();
  let { progress } = cursor;
  let waiting = plan.snapshots.filter(({ table }) => definitions.has(table));
  let inHand = progress !== null && waiting[0] === plan.snapshots[0] ? waiting.shift() : undefined;
  for (const table of order) {
    const definition = definitions.get(table);
    if (definition === undefined) continue;
    const estimate = (oid?: number): number =>
      definition.leaves.reduce((sum, leaf) => sum + ((oid ?? leaf.oid) === leaf.oid ? leaf.rows : 0), 0);
    const isBeingSwept = plan.snapshots.some((one) => one.table === table && one.sweep !== undefined);
    const own = needOf(before.get(table), definition, isBeingSwept);
    const hasGap =
      own === "gap" || wanted.get(table) === "gap" || above.get(table)?.some((one) => staleAfterGap.has(one));
    const need = hasGap ? "gap" : wanted.has(table) || overflows.has(table) ? "whole" : own;
    if (typeof need === "object") {
      for (const partition of need.partitions)
        waiting.push({ table, partition, afterGap: false, estimate: estimate(partition) });
      continue;
    }
    const earlier = waiting.find((one) => one.table === table && one.partition === undefined);
    const snapshot = {
      table,
      afterGap: need === "gap" || earlier?.afterGap === true,
      notBefore: own === "gap" ? notBefore : earlier?.notBefore,
      sweep: known.has(table) ? { order: cursor.lsn + plan.shift, time } : undefined,
      estimate: estimate(),
    };
    if (need === "gap" && known.has(table)) staleAfterGap.add(table);
    anew.add(table);
    waiting = waiting.filter((one) => one.table !== table);
    // A snapshot that starts again keeps its turn, as the tables beneath it may be waiting for it.
    if (inHand?.table === table && need === "whole") [inHand, progress] = [snapshot, BEGUN];
    else {
      if (inHand?.table === table && need === "gap") inHand = undefined;
      waiting.push(snapshot);
    }
  }
  // Tables whose changes are being left out go first.
  waiting.sort((a, b) => Number(b.afterGap) - Number(a.afterGap) || order.indexOf(a.table) - order.indexOf(b.table));
  return {
    ...cursor,
    progress: inHand === undefined ? null : progress,
    plan: {
      ...plan,
      tables: [...definitions].map(([name, one]) => [name, followedOf(one, before.get(name)?.rows ?? null)]),
      stopped: [...stopped],
      snapshots: inHand === undefined ? waiting : [inHand, ...waiting],
      rereads: plan.rereads.filter(({ table }) => definitions.has(table) && !anew.has(table)),
    },
  };
}

/** The log has a change in a partition. If the catalog never shows that partition, it has gone again, and taken the row with it. */
export function withLeafSeen(cursor: Cursor, table: string, leaf: number): Cursor {
  const was = new Map(cursor.plan.tables).get(table);
  if (was === undefined || was.leaves.some(([oid]) => oid === leaf)) return cursor;
  const seen: Followed = { ...was, leaves: [...was.leaves, [leaf, null]] };
  return { ...cursor, plan: { ...cursor.plan, tables: [...new Map(cursor.plan.tables).set(table, seen)] } };
}

/** Whether `replan` must turn the rows that wait to be read again into snapshots. */
export function hasTooManyRereads({ plan }: Cursor): boolean {
  return plan.rereads.length > MAX_REREADS;
}

/** Adds a row to read again. One row past the limit is enough to have its table read whole. */
export function withReread(cursor: Cursor, reread: Reread): Cursor {
  const { plan } = cursor;
  if (hasTooManyRereads(cursor) && plan.rereads.findLast(({ table }) => table === reread.table)) return cursor;
  return { ...cursor, plan: { ...plan, rereads: [...plan.rereads, reread] } };
}

/**
 * A sweep is sent as a truncate from the past. One with a later time than a change that follows it would pass for a sign of a
 * failover, so it takes the time of the earliest such change.
 */
export function withChangeAt(cursor: Cursor, time: number): Cursor {
  const { plan } = cursor;
  const isLater = ({ sweep }: Snapshot): boolean => sweep !== undefined && sweep.time > time;
  if (!plan.snapshots.some(isLater)) return cursor;
  const snapshots = plan.snapshots.map((one) =>
    one.sweep && isLater(one) ? { ...one, sweep: { ...one.sweep, time } } : one,
  );
  return { ...cursor, plan: { ...plan, snapshots } };
}

/** The first snapshot begins, so its table's changes count from here on. */
export function withSnapshotBegun(cursor: Cursor): Cursor {
  const snapshots = cursor.plan.snapshots.map((one, at) => (at === 0 ? { ...one, afterGap: false } : one));
  return { ...cursor, progress: BEGUN, plan: { ...cursor.plan, snapshots } };
}

export function withSnapshotDone(cursor: Cursor): Cursor {
  const { plan, progress } = cursor;
  const [done, ...snapshots] = plan.snapshots;
  const tables = plan.tables.map(([name, one]): [string, Followed] => [
    name,
    name === done?.table && done.partition === undefined ? { ...one, rows: progress?.rows ?? 0 } : one,
  ]);
  return { ...cursor, progress: null, plan: { ...plan, tables, snapshots } };
}
