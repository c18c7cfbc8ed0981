import type { Change, Outline } from "../model/change.js";
import type { Amendment, HistoryEntry } from "../model/history.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Json } from "../values/json.js";
import type { Catalog, CatalogTable } from "./catalog.js";
import type { TextRow } from "./ledger.js";

/** One tenant's database on a warehouse. */
export interface Target {
  readonly tenant: MappedTenant;
  readonly database: string;
}

/** The last batch that a warehouse loaded, and whose it is. */
export interface Ledger {
  readonly stateId: string;
  readonly tenantId: string;
  /** Raised by each rebuild. */
  readonly epoch: number;
  readonly sequence: number;
  readonly batchId: string;
}

/** The `batchId` of a warehouse that has been cleared, and has loaded no batch since. */
export const NO_BATCH = "";

export function isCleared({ batchId }: Ledger): boolean {
  return batchId === NO_BATCH;
}

export interface Load {
  /** At most one for each row. */
  readonly changes: readonly Change[];
  /** For `_cdc_status`: the time now, and by table the commit time of its last change. */
  readonly times?: { readonly now: number; readonly changedAt: ReadonlyMap<string, number> };
  /** Each of these tables is created if the database lacks it and the changes do not bring it. */
  readonly outlines?: readonly Outline[];
  /** Ends a rebuild, by giving readers the tables that have been filled since `clear`. It goes with no changes or amendments. */
  readonly swaps?: boolean;
  /** In the order in which they were made. One is skipped if its table has had that order of its source, or a later one. */
  readonly history?: readonly HistoryEntry[];
  /** Made after the changes and the history. */
  readonly amendments?: readonly Amendment[];
  /** Called with the locked ledger, or null if there is none. It throws to refuse the load, and nothing changes. */
  checkLedger(found: Ledger | null): void;
  /** Written in the same transaction as the changes. */
  readonly ledger: Ledger;
}

/** An upsert that the warehouse cannot hold. Its earlier version, if any, stays. */
export interface FailedRow {
  readonly change: Change;
  /** Names the column and the next step, and never the value. */
  readonly cause: string;
}

export interface Loaded {
  readonly failed: FailedRow[];
  /** The history entries that the warehouse cannot hold. They are left out. */
  readonly failedEntries: number;
  /** As the load left it. */
  readonly catalog: Catalog;
}

export interface QueryResult {
  readonly columns: readonly string[];
  readonly rows: AsyncIterable<readonly Json[]>;
}

/** The loaded tables that a tenant's readers have, at one moment. */
export interface Snapshot {
  readonly tables: Catalog;
  /** Pages of rows, one table at a time: source, account and key, then the text of each column. */
  read(table: CatalogTable): AsyncIterable<readonly TextRow[]>;
}

/** The tenants' databases on one server, or in one folder. Errors hold no secrets and no row values. */
export interface Warehouse {
  /** Applies all of it or none. The first load creates the database, or takes an empty one. A repeat is harmless. */
  load(target: Target, load: Load): Promise<Loaded>;
  /** Creates nothing. */
  ledger(target: Target): Promise<Ledger | null>;
  /** Read-only, and confined to the target. The result is valid only until `use` settles. */
  query<T>(target: Target, sql: string, use: (result: QueryResult) => Promise<T>): Promise<T>;
  /** Empty if nothing is loaded, and valid only until `use` settles. Refuses if the ledger names another tenant. */
  snapshot<T>(target: Target, use: (snapshot: Snapshot) => Promise<T>): Promise<T>;
  /**
   * Begins a rebuild. Later loads fill new tables, and readers keep the present ones until a load `swaps`. A table that is damaged
   * or was altered goes at once. The others stay, under a ledger for which `isCleared` holds, and with none the ledger goes too.
   * Refuses if the ledger names another tenant.
   */
  clear(target: Target): Promise<void>;
  /**
   * Leaves no removed value where the warehouse's owner could read it. `tables` names the source tables that have lost
   * values, which covers their histories. The default is all, and a warehouse may always do more than it is asked.
   */
  scrub?(target: Target, tables?: readonly string[]): Promise<void>;
  /** Removes the database and all that was made for it, if it was loaded. Refuses if the ledger names another tenant. */
  drop(target: Target): Promise<void>;
  /** This warehouse with its other `isolation`, if the target has a ledger there. It closes with this one. */
  otherIsolation?(target: Target): Promise<Warehouse | undefined>;
  close(): Promise<void>;
}
