import type { Dialect } from "../dialect.js";
import type { TablePlan } from "../plan.js";
import type { Overridden, Overriding } from "../transaction.js";
import type { Target } from "../warehouse.js";
import type { Connection } from "./connection.js";
import type { TenantSpace } from "./space.js";

/** A `read` sees one moment throughout. A `query` has only one statement to answer. */
export type TransactionKind = "write" | "read" | "query";

/** How PostgreSQL and Redshift differ, beyond their dialects. Names come quoted, except where a space is given. */
export interface Server {
  readonly dialect: Dialect;
  /** Databases that came with the server, which no tenant may have. */
  readonly ownDatabases: readonly string[];
  /** What a new connection sends before anything else. */
  startSession(timeoutMs: number): string[];
  /** Opens a transaction in which values print as cells do, and nothing waits forever. */
  begin(kind: TransactionKind, timeoutMs: number): string[];
  createDatabase(database: string): string;
  /** Ends the sessions in a database, unless dropping it does that. */
  endSessions(space: TenantSpace): string[];
  dropDatabase(database: string): string;
  /** Selects the names of the objects outside the schema `$1` that a cascading drop of it would take. */
  readonly outsideDependents: string;
  /** Selects each object that keeps the table `$2` of the schema `$1` from being dropped, and a column that it uses. */
  readonly tableDependents: string;
  /** Closes the connection's database to other roles, as far as the server can. */
  seal(connection: Connection, database: string): Promise<void>;
  /** Shuts out other loads, until the transaction ends. */
  lockLedger(table: string): string;
  /** Ends the load that holds that lock, if its process seems to have frozen. */
  endFrozenLoad(connection: Connection, space: TenantSpace, timeoutMs: number): Promise<void>;
  /** Clears the way for retyping or dropping columns. It may end the load's transaction, and then throws `StartAgain`. */
  beforeRetype?(connection: Connection, space: TenantSpace, table: string, columns: readonly string[]): Promise<void>;
  /**
   * Takes removed values out of a table's storage, and out of the planner's samples. `begin` opens a transaction.
   * Gives the users' objects that had to go for that.
   */
  scrub(
    connection: Connection,
    space: TenantSpace,
    table: string,
    begin: readonly string[],
  ): Promise<readonly string[]>;
  /** See `Transaction`. Left out if the server has no triggers, and enforces no constraints. */
  overriding?<T>(
    connection: Connection,
    schema: string,
    what: Overriding,
    work: () => Promise<T>,
  ): Promise<Overridden<T>>;
  /** Takes the replaced samples out of the server's own storage. False if some may remain. */
  scrubSamples?(connection: Connection, timeoutMs: number): Promise<boolean>;
  /** Runs `alter`, which retypes columns that views or other objects use, and leaves those as they were. Throws if it cannot. */
  keepingViews(
    connection: Connection,
    table: string,
    columns: readonly string[],
    alter: () => Promise<void>,
  ): Promise<void>;
  /** Keeps tables from being rewritten under a snapshot. */
  lockForReading(tables: readonly string[]): string[];
  /** Makes other queries wait to log in as a role, until the connection closes. */
  lockReader(role: string): string[];
  /** The clause that leaves a user with no password to log in with. */
  readonly noPassword: string;
  /** Lets a role connect to a database, or stops it. */
  allowConnect(database: string, role: string): string[];
  denyConnect(database: string, role: string): string[];
  /** Deletes the plan's replaced rows from `table`, then inserts its rows. */
  write(connection: Connection, table: string, plan: TablePlan, target: Target): Promise<void>;
}
