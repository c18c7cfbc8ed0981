import type { Identified } from "../source/postgres/identity.js";

export interface TableName {
  /** The PostgreSQL schema, or the MySQL database. */
  readonly schema: string;
  readonly name: string;
}

/** Which differences between two texts the database disregards. */
export interface Collation {
  readonly ignoresCase: boolean;
  readonly ignoresEndSpaces: boolean;
  /** Accents, or whatever else makes two spellings equal. */
  readonly ignoresMore: boolean;
}

export interface CatalogColumn {
  readonly name: string;
  readonly nullable: boolean;
  /** Its type as `columns` spells it. Undefined for one that has no such name. */
  readonly type: string | undefined;
  /** False for a column that change events leave out. */
  readonly streamed: boolean;
  /** Undefined for a column that is not text. */
  readonly collation?: Collation;
  /** The values that an enum allows. */
  readonly labels?: readonly string[];
}

export interface ForeignKey {
  readonly columns: readonly string[];
  readonly target: TableName;
  readonly targetColumns: readonly string[];
  /** What a delete of the target does to this row without any event being logged for it. */
  readonly silentDelete?: "cascade" | "set null";
  /** Likewise, a change of the target's key. */
  readonly silentUpdate?: "cascade" | "set null";
}

export interface CatalogTable extends Identified {
  readonly columns: readonly CatalogColumn[];
  readonly foreignKeys: readonly ForeignKey[];
  /** Why its changes cannot be followed by its key, and how to mend that. */
  readonly obstacle?: string;
}

/** Something that looks like a table, but has no change events or is not the application's. */
interface Skipped extends TableName {
  readonly kind: string;
}

/** Where the database is. It never holds the password. */
export interface Server {
  readonly connector: "postgresql" | "mysql" | "mariadb";
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly database: string;
  readonly sslMode?: string;
  /** Server settings that should be changed. */
  readonly warnings: readonly string[];
}

export interface Relations {
  readonly tables: readonly CatalogTable[];
  readonly skipped: readonly Skipped[];
}

/** An open connection that changes nothing. */
export interface CatalogReader {
  readonly server: Server;
  readonly defaultSchemas: readonly string[];
  read(schemas: readonly string[]): Promise<Relations>;
  /** A column's distinct values in the table's first `SAMPLE_ROWS` rows. None if they cannot be read at once. */
  sample(table: TableName, column: string): Promise<string[]>;
  close(): Promise<void>;
}

export interface Catalog extends Relations {
  readonly server: Server;
  /** The schemas to configure. `tables` also has those of the schemas that their foreign keys lead to. */
  readonly schemas: readonly string[];
  /** The known values of each column such as `owner_type`, by `columnId`. */
  readonly typeValues: ReadonlyMap<string, readonly string[]>;
}

export const CONNECT_TIMEOUT_MS: number = 10_000;
export const QUERY_TIMEOUT_MS: number = 120_000;
export const SAMPLE_ROWS: number = 10_000;
export const SAMPLE_VALUES: number = 100;
export const SAMPLE_TIMEOUT_SECONDS: number = 2;

export function idOf({ schema, name }: TableName): string {
  return JSON.stringify([schema, name]);
}

export function columnId(table: TableName, column: string): string {
  return idOf(table) + column;
}

export function isNullable(table: CatalogTable, columns: readonly string[]): boolean {
  return table.columns.some(({ name, nullable }) => nullable && columns.includes(name));
}
