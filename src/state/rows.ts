import type { SourceCatalog } from "../rows/catalog.js";
import type { RowRecord, Standing, StoredOwner, StoredRow } from "./row-record.js";
import { NO_EVENT, ONLY_OWNERS, ROW_COLUMNS, STANDING, toRecord } from "./row-record.js";
import { among, manyTuples, type Parameter, type Sql } from "./sql.js";

// The queries on source_rows. `row-record.ts` has what a record holds.

/** Larger images are read in a second step, once it is known that together they fit in memory. */
const INLINE_BYTES = 4096;
const SELECTED = [
  ...ROW_COLUMNS.map((column) =>
    column === "image" || column === "held_image"
      ? `case when octet_length(${column}) <= ${INLINE_BYTES} then ${column} end as ${column}`
      : column,
  ),
  "coalesce(octet_length(image), 0) + coalesce(octet_length(held_image), 0) as size",
].join(", ");

const NAMES = [...ROW_COLUMNS, "size"];

async function selectFrom(sql: Sql, from: string, parameters: readonly Parameter[]): Promise<RowRecord[]> {
  return (await manyTuples<StoredRow>(sql, NAMES, `select ${SELECTED} from ${from}`, parameters)).map(toRecord);
}

function select(sql: Sql, where: string, parameters: readonly Parameter[]): Promise<RowRecord[]> {
  return selectFrom(sql, `source_rows where ${where}`, parameters);
}

/** `hashes` are distinct. May give other rows too, whose keys share one. */
export function rowsByHash(sql: Sql, hashes: readonly number[]): Promise<RowRecord[]> {
  if (sql.dialect === "postgres") return select(sql, "key_hash in (?*)", [hashes]);
  // For "in", SQLite would first build an index of the list.
  return selectFrom(sql, "(select value from json_each(?)) cross join source_rows on key_hash = value", [hashes]);
}

export function rowsById(sql: Sql, ids: readonly number[]): Promise<RowRecord[]> {
  return select(sql, "id in (?*)", [ids]);
}

/** In order of parent, then id. */
export function childrenOf(sql: Sql, parents: readonly number[], limit: number): Promise<RowRecord[]> {
  return select(sql, "parent_id in (?*) order by parent_id, id limit ?", [parents, limit]);
}

export function childrenAfter(sql: Sql, parent: number, after: number, limit: number): Promise<RowRecord[]> {
  return select(sql, "parent_id = ? and id > ? order by id limit ?", [parent, after, limit]);
}

const ANY_STANDING: readonly Standing[] = Object.values(STANDING);

/** The first of the records that one index has in the order `columns`. Its last parameter is the limit. */
function firstOf(table: string, columns: string, where: string): string {
  return `select * from (select ${columns} from ${table} where ${where} order by ${columns} limit ?) as page`;
}

/** The rows of one table that a store owns, solely or jointly, in order of id. `standings` narrows only the sole ones. */
export function rowsOwnedBy(
  sql: Sql,
  scope: number,
  store: number,
  after: number,
  limit: number,
  standings: readonly Standing[] = ANY_STANDING,
): Promise<RowRecord[]> {
  const ranges = [
    ...standings.map((live) =>
      firstOf("source_rows", "id", `scope_id = ? and live = ${live} and store_id = ? and id > ?`),
    ),
    firstOf("row_owners", "row_id", "scope_id = ? and store_id = ? and row_id > ?"),
  ];
  const bounds = ranges.flatMap(() => [scope, store, after, limit]);
  return select(sql, `id ${among(sql, ranges.join(" union all "))} order by id limit ?`, [...bounds, limit]);
}

/** The rows that point at a claimed row, in order of id. */
export function claimantsOf(sql: Sql, target: number, after: number, limit: number): Promise<RowRecord[]> {
  const ids = "select row_id from claims where target_id = ? and row_id > ? order by row_id limit ?";
  return select(sql, `id ${among(sql, ids)} order by id`, [target, after, limit]);
}

/** In order of store, then id. A joint row, or one that is nobody's, has the store 0. */
export async function rowsOfScope(
  sql: Sql,
  scope: number,
  [store, id]: readonly [number, number],
  limit: number,
  standings: readonly Standing[] = ANY_STANDING,
): Promise<RowRecord[]> {
  const page = (where: string, order: string, ...values: number[]): Promise<RowRecord[]> => {
    const ranges = standings.map((live) =>
      firstOf("source_rows", "store_id, id", `scope_id = ? and live = ${live} and ${where}`),
    );
    const ids = `select id from (${ranges.join(" union all ")}) as merged order by store_id, id limit ?`;
    return select(sql, `id ${among(sql, ids)} order by ${order}`, [
      ...ranges.flatMap(() => [scope, ...values, limit]),
      limit,
    ]);
  };
  const rest = await page("store_id = ? and id > ?", "id", store, id);
  return rest.length > 0 ? rest : page("store_id > ?", "store_id, id", store);
}

export function rowsOfCause(sql: Sql, cause: number, after: number, limit: number): Promise<RowRecord[]> {
  return select(sql, "cause_id = ? and id > ? order by id limit ?", [cause, after, limit]);
}

export async function readLargeImages(sql: Sql, records: readonly RowRecord[]): Promise<void> {
  const large = new Map(records.filter((record) => record.size > INLINE_BYTES).map((one) => [one.id, one]));
  if (large.size === 0) return;
  const text = "select id, image, held_image from source_rows where id in (?*)";
  for (const [id, image, heldImage] of await sql.tuples<[number, string | null, string | null]>(text, [
    [...large.keys()],
  ])) {
    Object.assign(large.get(id) ?? {}, { image, heldImage });
  }
}

export function readOwners(sql: Sql, rowIds: readonly number[], limit: number): Promise<StoredOwner[]> {
  return sql.tuples("select row_id, store_id, copy, tally from row_owners where row_id in (?*) limit ?", [
    rowIds,
    limit,
  ]);
}

/** Whether any row of these scopes has had an owner, or is kept for one. */
export async function hasOwnedRows(sql: Sql, scopes: readonly number[]): Promise<boolean> {
  const text =
    "select 1 from source_rows where scope_id in (?*) and store_id >= 0 and (tenant_id > 0 or live = 1) limit 1";
  return (await sql.all(text, [scopes])).length > 0;
}

/** The tenants that hold a store's rows, live or deleted. */
export async function tenantsOfStore(
  sql: Sql,
  catalog: SourceCatalog,
  account: string,
  store: string,
): Promise<string[]> {
  const found = await sql.tuples<[number]>(
    `select distinct tenant_id from source_rows
     where scope_id in (?*) and live in (${ANY_STANDING}) and store_id in (?*) and tenant_id > 0`,
    [catalog.scopesOf(account).map(({ id }) => id), catalog.findStoreIds(store)],
  );
  return found.flatMap(([id]) => catalog.texts.get(id) ?? []);
}

/** Forgets what events said of these scopes' rows, and unfolds their held events, to be decoded again. Claims on them stay. */
export async function resetRows(sql: Sql, scopes: readonly number[]): Promise<void> {
  const rows = "select id from source_rows where scope_id in (?*) and store_id >= 0";
  await sql.run(
    `update held_events set row_id = null,
       cause_id = coalesce(cause_id, (select cause_id from source_rows where id = held_events.row_id))
     where row_id in (${rows})`,
    [scopes],
  );
  await sql.run(`delete from claims where row_id in (${rows})`, [scopes]);
  await sql.run("delete from row_owners where scope_id in (?*) and tally is null", [scopes]);
  await sql.run("update row_owners set copy = null where scope_id in (?*)", [scopes]);
  await sql.run(
    `update source_rows set parent_id = null, store_id = null, cause_id = null, newest = ?, image = null, held_image = null,
       extra = (select max(cast(? as text)) from row_owners where row_id = source_rows.id) where scope_id in (?*) and store_id >= 0`,
    [NO_EVENT, ONLY_OWNERS, scopes],
  );
}
