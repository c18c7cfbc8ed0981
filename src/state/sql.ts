export type Value = string | number | Uint8Array | null;
export type Parameter = Value | readonly Value[];

/** A table that is written many rows at a time. */
export interface BulkTable {
  readonly name: string;
  readonly columns: readonly string[];
}

/**
 * SQL that SQLite and PostgreSQL both understand, with `?` for a value and `in (?*)` for a list, which is passed as
 * one parameter. Integers come back as numbers.
 */
export interface Sql {
  readonly dialect: "sqlite" | "postgres";
  all<T>(sql: string, parameters?: readonly Parameter[]): Promise<T[]>;
  /** As `all`, with each row as an array, which is quicker. */
  tuples<T extends readonly Value[]>(sql: string, parameters?: readonly Parameter[]): Promise<T[]>;
  /** Gives the number of rows changed. */
  run(sql: string, parameters?: readonly Parameter[]): Promise<number>;
  /** `onConflict` is the clause that follows those words. */
  insert(table: BulkTable, rows: Iterable<readonly Value[]>, onConflict?: string): Promise<void>;
}

/** They can be gone through more than once, as a transaction may have to start again. */
type Rows = Iterable<readonly Value[]> & { readonly length: number };

/** Each item is encoded only as it is written, so that the garbage collector never has to move its values. */
export function encodedLater<T>(items: readonly T[], encode: (item: T) => readonly Value[]): Rows {
  return {
    length: items.length,
    *[Symbol.iterator]() {
      for (const item of items) yield encode(item);
    },
  };
}

/** One step of a commit. */
export type Write =
  | { readonly table: BulkTable; readonly rows: Rows; readonly onConflict?: string }
  | { readonly statement: string; readonly parameters: readonly Parameter[] };

/** The statement, if the list that is its last parameter has anything in it. */
export function forAny(statement: string, ...parameters: [...Value[], readonly Value[]]): Write[] {
  return (parameters.at(-1) as readonly Value[]).length === 0 ? [] : [{ statement, parameters }];
}

/** The control database. */
export interface State extends Sql {
  /** Durable when it returns. Inside it, use only the `sql` given, and do no other I/O. */
  transaction<T>(work: (sql: Sql) => Promise<T>): Promise<T>;
  /** Does the housekeeping that a commit would otherwise have to, for a thread that has time to spare. */
  tidy?(): Promise<void>;
  /** Takes what is left of deleted and overwritten values out of the files. */
  compact(): Promise<void>;
  close(): Promise<void>;
}

/** Notes in a SQLite file that all of it was written with `secure_delete` on. Release 0.1.0 wrote without. */
export const MARK_SECURELY_DELETED: string = "pragma user_version = 1";

/** As `tuples`, for many rows with no bytes. One text crosses from SQLite's driver in two thirds of the time that its values would. */
export async function manyTuples<T extends readonly Value[]>(
  sql: Sql,
  names: readonly string[],
  query: string,
  parameters: readonly Parameter[] = [],
): Promise<T[]> {
  if (sql.dialect === "postgres") return sql.tuples<T>(query, parameters);
  const [[text] = ["[]"]] = await sql.tuples<[string]>(
    `select json_group_array(json_array(${names})) from (${query})`,
    parameters,
  );
  return JSON.parse(text);
}

export async function one<T>(sql: Sql, text: string, parameters?: readonly Parameter[]): Promise<T | undefined> {
  return (await sql.all<T>(text, parameters))[0];
}

/** The conflict clause that replaces the given columns. */
export function replacing(key: string, columns: readonly string[]): string {
  return `(${key}) do update set ${columns.map((column) => `${column} = excluded.${column}`).join(", ")}`;
}

/** The database's own clock in milliseconds, so that machines need not agree on the time. */
export function clock({ dialect }: Sql): string {
  return dialect === "sqlite"
    ? "cast(unixepoch('subsec') * 1000 as integer)"
    : "cast(extract(epoch from clock_timestamp()) * 1000 as bigint)";
}

/** `in (subquery)`, for a few values that are to be looked up. PostgreSQL may make a join of an `in`, and go through the whole table. */
export function among({ dialect }: Sql, subquery: string): string {
  return dialect === "sqlite" ? `in (${subquery})` : `= any(array(${subquery}))`;
}

/** Cuts rows into groups of `size`. What is left over goes in tens and ones, so that few statements are prepared. */
export function* groupsOf(rows: Iterable<readonly Value[]>, size: number): Generator<(readonly Value[])[]> {
  let group: (readonly Value[])[] = [];
  for (const row of rows) {
    if (group.push(row) < size) continue;
    yield group;
    group = [];
  }
  while (group.length > 0) yield group.splice(0, group.length >= 10 ? 10 : 1);
}

export function insertText({ name, columns }: BulkTable, rows: number, onConflict: string | undefined): string {
  const tuples = Array.from({ length: rows }, () => `(${columns.map(() => "?")})`);
  return `insert into ${name} (${columns}) values ${tuples}${onConflict === undefined ? "" : ` on conflict ${onConflict}`}`;
}

export async function runWrites(sql: Sql, writes: readonly Write[]): Promise<void> {
  for (const write of writes) {
    if ("statement" in write) await sql.run(write.statement, write.parameters);
    else if (write.rows.length > 0) await sql.insert(write.table, write.rows, write.onConflict);
  }
}
