import type { CatalogTable } from "./catalog.js";
import type { Dialect } from "./dialect.js";
import type { TextRow } from "./ledger.js";
import type { TablePlan } from "./plan.js";

/** What some work needs of the triggers and constraints that users have put on a tenant's tables. */
export interface Overriding {
  /** All that the work may write to. */
  readonly tables: readonly string[];
  /** Those of them that lose rows or values. */
  readonly changed: readonly string[];
  /** Whether it only takes away what the tenant may not keep. Nothing of a user's may then stop it. */
  readonly onlyRemoves: boolean;
}

export interface Overridden<T> {
  readonly result: T;
  /** The users' objects that had to go for good. */
  readonly dropped: readonly string[];
}

/** An open transaction on one tenant's database, with the ledger locked. The names that it is given are not quoted. */
export interface Transaction {
  readonly dialect: Dialect;
  /** A table's full, quoted name. */
  readonly qualify: (table: string) => string;
  run(statements: readonly string[]): Promise<void>;
  rows(sql: string): Promise<TextRow[]>;
  /** Each column's name and type, as the warehouse itself reports them. Empty if there is no such table. */
  columnsOf(table: string): Promise<TextRow[]>;
  /** Names what users have made that keeps a table, or one of its columns, from being dropped. */
  dependents(table: string, column?: string): Promise<string[]>;
  /** Names the views that would stop working without a table or column of this name, although they do not keep it from being dropped. */
  viewsNaming?(name: string): Promise<string[]>;
  /** Runs `work`, perhaps more than once, past what users have put in its way. */
  overriding<T>(what: Overriding, work: () => Promise<T>): Promise<Overridden<T>>;
  /** Makes room in memory for working on a table. */
  reserve?(table: CatalogTable): Promise<void>;
  /** Called before these columns of a table are dropped. */
  beforeDrop?(table: string, columns: readonly string[]): Promise<void> | undefined;
  /** Runs statements that change these columns' types, and keeps the views and indexes on them. An error names one that it cannot. */
  retype(table: string, columns: readonly string[], statements: readonly string[]): Promise<void>;
  /** Deletes the plan's replaced rows, then inserts its rows. */
  write(plan: TablePlan): Promise<void>;
}
