import { groupBy } from "../base/group-by.js";
import type { Row } from "../ownership/row.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { COMMON, FIXED, ownerValues, ROW_COLUMNS, toValues } from "./row-record.js";
import type { BulkTable, Value, Write } from "./sql.js";
import { forAny, replacing } from "./sql.js";

const ROWS: BulkTable = { name: "source_rows", columns: ROW_COLUMNS };
/** Binding a null costs nearly as much as binding a value. */
const PLAIN_ROWS: BulkTable = { name: "source_rows", columns: COMMON };
const OWNERS: BulkTable = { name: "row_owners", columns: ["row_id", "store_id", "scope_id", "copy", "tally"] };
const CLAIMS: BulkTable = { name: "claims", columns: ["target_id", "row_id"] };

/** What stores the rows that a window has changed. */
export function rowWrites(rows: readonly Row[], catalog: SourceCatalog): Write[] {
  const plain: Value[][] = [];
  const others: Value[][] = [];
  const stored: Row[] = [];
  const ofNewCause: Row[] = [];
  const linked: Row[] = [];
  for (const row of rows) {
    if (row.changedOwners !== null || row.claims.length > 0 || row.storedTargetIds.length > 0) linked.push(row);
    if (row.stored) (row.changed === "all" ? stored : ofNewCause).push(row);
    else {
      const values = toValues(row, catalog);
      (values.length === COMMON.length ? plain : others).push(values);
    }
  }
  stored.sort((a, b) => a.scope.id - b.scope.id || a.id - b.id);
  // Setting a column to the value that it has would still rewrite its index.
  const updates = [false, true].map((reparented): Write => {
    const columns = ROWS.columns.filter((column) => !FIXED.includes(column) && (reparented || column !== "parent_id"));
    const some = stored.filter((row) => ((row.parent?.id ?? null) !== row.storedParentId) === reparented);
    const values = some
      .map((row) => toValues(row, catalog))
      .map((one) => (one.length === COMMON.length ? [...one, null, null, null] : one));
    return { table: ROWS, rows: values, onConflict: replacing("id", columns) };
  });
  const causes = [...groupBy(ofNewCause, ({ cause }) => `${cause?.id}`).values()].flatMap((some) =>
    forAny(
      "update source_rows set cause_id = ? where id in (?*)",
      some[0]?.cause?.id ?? null,
      some.map(({ id }) => id),
    ),
  );
  const added: Write[] = [
    { table: PLAIN_ROWS, rows: plain },
    { table: ROWS, rows: others },
  ];
  return [...updates, ...causes, ...added, ...ownerWrites(linked, catalog), ...claimWrites(linked)];
}

function ownerWrites(rows: readonly Row[], catalog: SourceCatalog): Write[] {
  const kept: Value[][] = [];
  const gone: Pair[] = [];
  for (const row of rows) {
    if (row.changedOwners === null) continue;
    for (const store of row.changedOwners) {
      const values = ownerValues(row, store, catalog);
      if (values !== undefined) kept.push(values);
      else if (row.stored) gone.push([catalog.nameId(store), row.id]);
    }
  }
  const onConflict = replacing("row_id, store_id", ["copy", "tally"]);
  return [
    ...deletes("delete from row_owners where store_id = ? and row_id in (?*)", gone),
    { table: OWNERS, rows: kept, onConflict },
  ];
}

function claimWrites(rows: readonly Row[]): Write[] {
  const added: Pair[] = [];
  const gone: Pair[] = [];
  for (const { id, claims, storedTargetIds } of rows) {
    const targets = claims.map(({ target }) => target.id);
    for (const target of targets) if (!storedTargetIds.includes(target)) added.push([target, id]);
    for (const target of storedTargetIds) if (!targets.includes(target)) gone.push([target, id]);
  }
  return [
    ...deletes("delete from claims where target_id = ? and row_id in (?*)", gone),
    { table: CLAIMS, rows: added },
  ];
}

type Pair = [other: number, rowId: number];

function deletes(statement: string, pairs: readonly Pair[]): Write[] {
  const groups = groupBy(pairs, ([other]) => `${other}`);
  return [...groups].flatMap(([other, some]) =>
    forAny(
      statement,
      Number(other),
      some.map(([, rowId]) => rowId),
    ),
  );
}
