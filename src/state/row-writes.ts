import { groupBy } from "../base/group-by.js";
import type { Row } from "../ownership/row.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { CHANGING, FIXED, IMAGES, ownerValues, toValues } from "./row-record.js";
import type { BulkTable, Value, Write } from "./sql.js";
import { forAny, replacing } from "./sql.js";

const ROWS: BulkTable = { name: "source_rows", columns: [...FIXED, ...CHANGING, ...IMAGES] };
const OWNERS: BulkTable = { name: "row_owners", columns: ["row_id", "store_id", "scope_id", "copy", "tally"] };
const CLAIMS: BulkTable = { name: "claims", columns: ["target_id", "row_id"] };

/** What stores the rows that a window has changed. */
export function rowWrites(rows: readonly Row[], catalog: SourceCatalog): Write[] {
  const values = (some: readonly Row[]): Value[][] => some.map((row) => toValues(row, catalog));
  const stored = rows.filter((row) => row.stored && row.changed === "all");
  stored.sort((a, b) => a.scope.id - b.scope.id || a.id - b.id);
  // Setting a column to the value that it has would still rewrite its index.
  const updates = [false, true].map((reparented): Write => {
    const columns = [...CHANGING, ...IMAGES].filter((column) => reparented || column !== "parent_id");
    const some = stored.filter((row) => ((row.parent?.id ?? null) !== row.storedParentId) === reparented);
    return { table: ROWS, rows: values(some), onConflict: replacing("id", columns) };
  });
  const byCause = groupBy(
    rows.filter((row) => row.changed === "cause"),
    ({ cause }) => `${cause?.id}`,
  );
  const causes = [...byCause.values()].flatMap((some) =>
    forAny(
      "update source_rows set cause_id = ? where id in (?*)",
      some[0]?.cause?.id ?? null,
      some.map(({ id }) => id),
    ),
  );
  const added: Write = { table: ROWS, rows: values(rows.filter((row) => !row.stored)) };
  return [...updates, ...causes, added, ...ownerWrites(rows, catalog), ...claimWrites(rows)];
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
    if (claims.length === 0 && storedTargetIds.length === 0) continue;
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
