import { type Pending, Row } from "../ownership/row.js";
import type { Memory, Scope } from "../rows/catalog.js";
import { type BulkTable, type Parameter, replacing, type Sql, type Value } from "./sql.js";

const FIXED = ["id", "scope_id", "key_hash"];
const CHANGING = ["parent_id", "store_id", "tenant_id", "cause_id", "live", "row_key", "newest", "extra"];
const IMAGES = ["image", "held_image"];
const ROWS: BulkTable = { name: "source_rows", columns: [...FIXED, ...CHANGING, ...IMAGES] };

/** Larger images are read in a second step, once it is known that together they fit in memory. */
const INLINE_BYTES = 4096;
const SELECTED = [
  ...FIXED,
  ...CHANGING,
  ...IMAGES.map((column) => `case when octet_length(${column}) <= ${INLINE_BYTES} then ${column} end as ${column}`),
  "coalesce(octet_length(image), 0) + coalesce(octet_length(held_image), 0) as size",
].join(", ");

export type RowRecord = [
  id: number,
  scopeId: number,
  hash: number,
  parentId: number | null,
  storeId: number | null,
  tenantId: number,
  causeId: number | null,
  live: number,
  key: string,
  newest: string,
  extra: string | null,
  image: string | null,
  heldImage: string | null,
  size: number,
];

export const idOf = (record: RowRecord): number => record[0];
export const parentIdOf = (record: RowRecord): number | null => record[3];
export const storeIdOf = (record: RowRecord): number => record[4] ?? 0;
export const sizeOf = (record: RowRecord): number => record[13];

async function selectFrom(sql: Sql, from: string, parameters: readonly Parameter[]): Promise<RowRecord[]> {
  const query = `select ${SELECTED} from ${from}`;
  if (sql.dialect === "postgres") return sql.tuples<RowRecord>(query, parameters);
  // One text crosses from SQLite's driver in two thirds of the time that its values would.
  const all = `select json_group_array(json_array(${[...FIXED, ...CHANGING, ...IMAGES]}, size)) from (${query})`;
  return JSON.parse((await sql.tuples<[string]>(all, parameters))[0]?.[0] ?? "[]");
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

export function rowsOfStore(
  sql: Sql,
  scope: number,
  store: number,
  after: number,
  limit: number,
): Promise<RowRecord[]> {
  return select(sql, "scope_id = ? and store_id = ? and id > ? order by id limit ?", [scope, store, after, limit]);
}

/** In order of store, then id. */
export async function rowsOfScope(
  sql: Sql,
  scope: number,
  [store, id]: readonly [number, number],
  limit: number,
): Promise<RowRecord[]> {
  const rest = await rowsOfStore(sql, scope, store, id, limit);
  if (rest.length > 0) return rest;
  return select(sql, "scope_id = ? and store_id > ? order by store_id, id limit ?", [scope, store, limit]);
}

export function rowsOfCause(sql: Sql, cause: number, after: number, limit: number): Promise<RowRecord[]> {
  return select(sql, "cause_id = ? and id > ? order by id limit ?", [cause, after, limit]);
}

export async function readLargeImages(sql: Sql, records: readonly RowRecord[]): Promise<void> {
  const large = new Map(records.filter((record) => sizeOf(record) > INLINE_BYTES).map((one) => [idOf(one), one]));
  if (large.size === 0) return;
  const text = "select id, image, held_image from source_rows where id in (?*)";
  for (const [id, ...images] of await sql.tuples<[number, string | null, string | null]>(text, [[...large.keys()]])) {
    large.get(id)?.splice(11, 2, ...images);
  }
}

/** What `newest` holds for a row that has had no event. */
const NO_EVENT = "    0 0";

/** Everything but the link to the parent, which must be read first. */
export function toRow(record: RowRecord, scope: Scope, memory: Memory): Row {
  const [id, , hash, parentId, storeId, tenantId, causeId, live, key, newest, extra, image, heldImage] = record;
  const text = (nameId: number | string | null | undefined): string | null => memory.texts.get(Number(nameId)) ?? null;
  const row = new Row(id, scope, key, hash, true);
  const [rank, time, latest, arrival, ownStoreId, shapeId, ordinal = 0] = newest.split(" ");
  row.storedParentId = parentId;
  row.rank = rank || null;
  row.time = time ? Number(time) : null;
  row.latest = latest ? Number(latest) : row.time;
  row.arrival = arrival ? id + Number(arrival) : 0;
  row.ordinal = Number(ordinal);
  row.ownStore = text(ownStoreId);
  row.shape = text(shapeId);
  row.store = text(storeId);
  row.tenant = text(tenantId);
  row.cause = memory.causes.get(causeId ?? 0) ?? null;
  row.live = live === 1;
  row.image = image;
  if (extra === null) return row;
  const [marks, heldShapeId, position = "", parked, quarantined, why = "", moved] = extra.split("\n");
  if (marks) row.marks = JSON.parse(marks);
  if (heldImage === null) return row;
  const shape = text(heldShapeId);
  row.pending = {
    image: heldImage,
    shape,
    position,
    parked: Number(parked),
    quarantined: Number(quarantined),
    why,
    moved: moved === "1",
  };
  row.hasStoredHeld = true;
  return row;
}

/** What no query filters on shares one short column. */
function toValues(row: Row, memory: Memory): Value[] {
  const { id, time, latest, arrival, ordinal, pending, marks } = row;
  const newest =
    `${row.rank ?? ""} ${time ?? ""} ${latest === time ? "" : latest} ${arrival === 0 ? "" : arrival - id} ` +
    `${memory.nameId(row.ownStore)} ${memory.nameId(row.shape)}${ordinal === 0 ? "" : ` ${ordinal}`}`;
  const extra = `${marks === null ? "" : JSON.stringify(marks)}${pending === null ? "" : linesOf(pending, memory)}`;
  return [
    id,
    row.scope.id,
    row.hash,
    row.parent?.id ?? null,
    // No scan looks for a row that has had no event.
    arrival === 0 ? null : memory.nameId(row.store),
    memory.nameId(row.tenant),
    row.cause?.id ?? null,
    row.live ? 1 : 0,
    row.key,
    newest,
    extra || null,
    row.image,
    pending?.image ?? null,
  ];
}

function linesOf({ shape, position, parked, quarantined, why, moved }: Pending, memory: Memory): string {
  return `\n${memory.nameId(shape)}\n${position}\n${parked}\n${quarantined}\n${why}\n${moved ? "1" : "0"}`;
}

export async function writeRows(sql: Sql, rows: readonly Row[], memory: Memory): Promise<void> {
  function* values(some: readonly Row[]): Generator<Value[]> {
    for (const row of some) yield toValues(row, memory);
  }
  const stored = rows.filter((row) => row.stored && row.changed === "all");
  stored.sort((a, b) => a.scope.id - b.scope.id || a.id - b.id);
  // Setting a column to the value that it has would still rewrite its index.
  for (const reparented of [false, true]) {
    const columns = [...CHANGING, ...IMAGES].filter((column) => reparented || column !== "parent_id");
    const some = stored.filter((row) => ((row.parent?.id ?? null) !== row.storedParentId) === reparented);
    await sql.insert(ROWS, values(some), replacing("id", columns));
  }
  await writeCauses(
    sql,
    rows.filter((row) => row.changed === "cause"),
  );
  await sql.insert(ROWS, values(rows.filter((row) => !row.stored)));
}

async function writeCauses(sql: Sql, rows: readonly Row[]): Promise<void> {
  const byCause = new Map<number | null, number[]>();
  for (const { id, cause } of rows) {
    const ids = byCause.get(cause?.id ?? null);
    if (ids === undefined) byCause.set(cause?.id ?? null, [id]);
    else ids.push(id);
  }
  for (const [cause, ids] of byCause)
    await sql.run("update source_rows set cause_id = ? where id in (?*)", [cause, ids]);
}

/** Whether any row of these scopes has had an owner, or is kept for one. */
export async function hasOwnedRows(sql: Sql, scopes: readonly number[]): Promise<boolean> {
  const text =
    "select 1 from source_rows where scope_id in (?*) and store_id > 0 and (tenant_id > 0 or live = 1) limit 1";
  return (await sql.all(text, [scopes])).length > 0;
}

/** The tenants that hold a store's rows, live or deleted. */
export async function tenantsOfStore(sql: Sql, memory: Memory, account: string, store: string): Promise<string[]> {
  const found = await sql.tuples<[number]>(
    "select distinct tenant_id from source_rows where scope_id in (?*) and store_id in (?*) and tenant_id > 0",
    [memory.scopesOf(account).map(({ id }) => id), memory.findStoreIds(store)],
  );
  return found.flatMap(([id]) => memory.texts.get(id) ?? []);
}

/** Forgets what events said of these scopes' rows, and lets loose their held events, to be decoded again. */
export async function resetRows(sql: Sql, scopes: readonly number[]): Promise<void> {
  await sql.run(
    `update held_events set row_id = null,
       cause_id = coalesce(cause_id, (select cause_id from source_rows where id = held_events.row_id))
     where row_id in (select id from source_rows where scope_id in (?*) and store_id >= 0)`,
    [scopes],
  );
  await sql.run(
    `update source_rows set parent_id = null, store_id = null, cause_id = null, newest = ?, extra = null, image = null,
       held_image = null where scope_id in (?*) and store_id >= 0`,
    [NO_EVENT, scopes],
  );
}
