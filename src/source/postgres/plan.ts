import { createHash } from "node:crypto";
import type { Tables } from "../../config/tables.js";
import { type Definition, pageKeyOf } from "./catalog.js";
import type { Cursor, Followed, Reread, Snapshot } from "./cursor.js";

// Decides which tables must be read, and in what order. No I/O.
//
// A table has a gap when some of its changes were never streamed: it is new, it was out of the publication, or the slot was
// lost. Say that an order moved from store A to B in a gap, and now gets an item. The state still has the order in A, so the item
// would go to A's tenant. So a gap also covers the tables that get their owners from that one, each table's changes are left out
// until its snapshot begins, and snapshots go in the order of ownership. By the item's turn, the order has been read.

/** Past this many rows to read again, their tables are read whole. */
const MAX_REREADS = 5000;

/** What a table needs: nothing, its new partitions read, all of it read, or that after a gap. */
type Need = { readonly partitions: readonly number[] } | "whole" | "gap";

export interface Situation {
  readonly tables: Tables;
  readonly definitions: ReadonlyMap<string, Definition>;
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
  const lastColumn = Math.max(...definition.columns.map(({ number }) => number));
  return {
    oid: definition.oid,
    membership: definition.membership?.oid ?? 0,
    columns: columnsDigest(definition, lastColumn),
    lastColumn,
    altered: digest(definition.columns.map(({ alteredIn }) => alteredIn)),
    leaves: definition.leaves.map(({ oid, file }) => [oid, file]),
    rows,
  };
}

/** Whether a table is as it was when the plan was last made. */
export function isAsPlanned({ plan }: Cursor, definition: Definition): boolean {
  const was = plan.tables.find(([name]) => name === definition.name)?.[1];
  return was !== undefined && JSON.stringify(was) === JSON.stringify(followedOf(definition, was.rows));
}

/** ALTER TABLE changes rows and logs nothing of them, and neither does anything that is done to a partition as a whole. */
function needOf(was: Followed | undefined, definition: Definition): Need {
  const now = followedOf(definition, null);
  if (was?.oid !== now.oid || was.membership !== now.membership) return "gap";
  const added = definition.columns.filter(({ number }) => number > was.lastColumn);
  if (columnsDigest(definition, was.lastColumn) !== was.columns) return "whole";
  if (added.some(({ isFilled, expression }) => isFilled || expression !== null)) return "whole";
  const files = new Map(now.leaves);
  const isRewritten = was.leaves.some(([oid, file]) => files.get(oid) !== file);
  // A table's own truncate is logged, and VACUUM FULL changes no value. Neither alters a column.
  if (isRewritten && (definition.isPartitioned || was.altered !== now.altered)) return "whole";
  const earlier = new Map(was.leaves);
  return { partitions: [...files.keys()].filter((oid) => !earlier.has(oid)) };
}

/** Whether a table has had no change that the log lacks, since the plan was last made. */
export function isUpToDate({ plan }: Cursor, definition: Definition): boolean {
  const need = needOf(new Map(plan.tables).get(definition.name), definition);
  return typeof need === "object" && need.partitions.length === 0;
}

/** For each table, those that it gets its owners from. */
function ownersOf(tables: Tables): Map<string, string[]> {
  const above = new Map([...tables].map(([name, { parents }]) => [name, parents.map(({ table }) => table)]));
  for (const [name, { claims }] of tables) for (const { table } of claims) above.get(table)?.push(name);
  return above;
}

/** The configuration has no cycle. */
function inOrderOfOwnership(above: ReadonlyMap<string, readonly string[]>): string[] {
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
  const { tables, definitions, known, time, notBefore } = situation;
  const { plan } = cursor;
  const before = new Map(plan.tables);
  const above = ownersOf(tables);
  const order = inOrderOfOwnership(above);
  const overflows = hasTooManyRereads(cursor) ? new Set(plan.rereads.map(({ table }) => table)) : undefined;
  const staleAfterGap = new Set<string>();
  const anew = new Set<string>();
  let snapshots = plan.snapshots.filter(({ table }) => definitions.has(table));
  for (const table of order) {
    const definition = definitions.get(table);
    if (definition === undefined) continue;
    const estimate = (oid?: number): number =>
      definition.leaves.reduce((sum, leaf) => sum + ((oid ?? leaf.oid) === leaf.oid ? leaf.rows : 0), 0);
    const need = needOf(before.get(table), definition);
    const hasGap = [need, wanted.get(table)].includes("gap") || above.get(table)?.some((one) => staleAfterGap.has(one));
    if (typeof need === "object" && !hasGap && !wanted.has(table) && !overflows?.has(table)) {
      snapshots.push(
        ...need.partitions.map((partition) => ({ table, partition, afterGap: false, estimate: estimate(partition) })),
      );
      continue;
    }
    const waiting = snapshots.find((one) => one.table === table && one.partition === undefined);
    const mayHaveRows = known.has(table);
    if (hasGap && mayHaveRows) staleAfterGap.add(table);
    anew.add(table);
    snapshots = snapshots.filter((one) => one.table !== table);
    snapshots.push({
      table,
      afterGap: hasGap === true || waiting?.afterGap === true,
      notBefore: need === "gap" ? notBefore : waiting?.notBefore,
      sweep: mayHaveRows ? { order: cursor.lsn + plan.shift, time } : undefined,
      estimate: estimate(),
    });
  }
  const inHand = cursor.progress === null ? undefined : snapshots.find((one) => one === plan.snapshots[0]);
  const placeOf = (one: Snapshot): number => (one === inHand ? -1 : order.indexOf(one.table));
  return {
    ...cursor,
    progress: inHand === undefined ? null : cursor.progress,
    plan: {
      ...plan,
      tables: [...definitions].map(([name, one]) => [name, followedOf(one, before.get(name)?.rows ?? null)]),
      snapshots: snapshots.sort((a, b) => placeOf(a) - placeOf(b)),
      rereads: plan.rereads.filter(({ table }) => definitions.has(table) && !anew.has(table)),
    },
  };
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
  return { ...cursor, progress: { after: null, rows: 0 }, plan: { ...cursor.plan, snapshots } };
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
