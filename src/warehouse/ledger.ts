import { FatalError } from "../base/errors.js";
import { TEXT } from "../values/column-type.js";
import type { Catalog } from "./catalog.js";
import type { Dialect } from "./dialect.js";
import type { Ledger, Target } from "./warehouse.js";

export const LEDGER: string = "_cdc_ledger";
export const STATUS: string = "_cdc_status";
export const FAILED_ROWS: string = "_cdc_failed_rows";
/** What a loaded database has beside the tables of its catalog. */
export const OWN_TABLES: readonly string[] = [LEDGER, STATUS, FAILED_ROWS];
const FORMAT = 2;
/** The catalog is split over rows, as a Redshift value holds 65,535 bytes. */
const PART_LENGTH = 60_000;

export type TextRow = readonly (string | null)[];

/** What a database says about itself. */
export interface Contents {
  readonly ledger: Ledger | null;
  readonly catalog: Catalog;
  /** Set if an earlier format loaded it. */
  readonly isOutdated?: boolean;
}

export const EMPTY: Contents = { ledger: null, catalog: [] };

export class DamagedError extends Error {
  constructor(target: Target, what: string) {
    super(
      `database ${target.database} is damaged: ${what}. Run "tenant-cdc rebuild ${target.tenant.tenantId}" to fill it again`,
    );
  }
}

/** The ledger names another tenant. */
export class OwnerError extends FatalError {}

export function createLedger(dialect: Dialect, table: string): string {
  const text = dialect.sqlType(TEXT);
  const ledger = `state_id ${text}, tenant_id ${text}, epoch bigint, "sequence" bigint, batch_id ${text}`;
  return `create table if not exists ${table} ("format" integer, ${ledger}, part integer, "catalog" ${text})`;
}

export function selectLedger(table: string): string {
  return `select "format", state_id, tenant_id, epoch, "sequence", batch_id, part, "catalog" from ${table}`;
}

export function insertLedger(dialect: Dialect, table: string, ledger: Ledger, catalog: Catalog): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = JSON.stringify(catalog).replace(/[^!-~]/g, escaped);
  const [stateId, tenantId, batchId] = [ledger.stateId, ledger.tenantId, ledger.batchId].map(dialect.literal);
  const rows: string[] = [];
  for (let at = 0; at < text.length; at += PART_LENGTH) {
    const part = dialect.literal(text.slice(at, at + PART_LENGTH));
    rows.push(`(${[FORMAT, stateId, tenantId, ledger.epoch, ledger.sequence, batchId, rows.length, part].join(", ")})`);
  }
  return `insert into ${table} values ${rows.join(", ")}`;
}

export function parseLedger(target: Target, rows: readonly TextRow[]): Contents {
  if (rows[0] === undefined) return EMPTY;
  const [format, stateId, tenantId, epoch, sequence, batchId] = rows[0];
  if (Number(format) > FORMAT) {
    throw new FatalError(`database ${target.database} was loaded by a newer tenant-cdc. Upgrade this one`);
  }
  try {
    const parts = rows.toSorted((a, b) => Number(a[6]) - Number(b[6])).map((row) => row[7]);
    const catalog: unknown = JSON.parse(parts.join(""));
    if (stateId != null && tenantId != null && batchId != null && Array.isArray(catalog)) {
      const ledger = { stateId, tenantId, epoch: Number(epoch), sequence: Number(sequence), batchId };
      return { ledger, catalog, isOutdated: Number(format) < FORMAT };
    }
  } catch {
    // Reported below, with the other kinds of damage.
  }
  throw new DamagedError(target, `${LEDGER} cannot be read`);
}

/** Guards all that does not go through a load's own check of the ledger. */
export function assertOwner(target: Target, owner: string | null | undefined): void {
  if (owner == null || owner === target.tenant.tenantId) return;
  const { database, tenant } = target;
  throw new OwnerError(
    `database ${database} belongs to tenant ${owner}, not ${tenant.tenantId}. Correct tenant_database with tenants import`,
  );
}

export function ownContents(target: Target, rows: readonly TextRow[]): Contents {
  assertOwner(target, rows[0]?.[2]);
  return parseLedger(target, rows);
}

/** Empty if the ledger is damaged. */
export function readableContents(target: Target, rows: readonly TextRow[]): Contents {
  try {
    return parseLedger(target, rows);
  } catch (error) {
    if (error instanceof DamagedError) return EMPTY;
    throw error;
  }
}

/** The names of the loaded tables. Where the ledger cannot say, they are `keyed`: all that have a `_cdc_key`. */
export function loadedTables(target: Target, rows: readonly TextRow[], keyed: readonly string[]): readonly string[] {
  const { ledger, catalog } = readableContents(target, rows);
  return ledger ? catalog.map(({ name }) => name) : keyed.filter((name) => !OWN_TABLES.includes(name));
}
