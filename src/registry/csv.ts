import { ID } from "../model/mapped-tenant.js";
import { type CsvRow, readCsv } from "./csv-table.js";
import type { Columns } from "./header.js";

export type MappingLine = {
  line: number;
  /** Names a query's row in place of its number, which tells nothing. */
  origin?: string;
  source: string;
  source_account_id: string;
  store_guid: string;
  /** Set if the cell ends in spaces inside quotes. They are the padding of a `CHAR(n)`, or a slip of the keyboard. */
  padded_store?: string;
  company_id: string;
  tenant_id: string;
  active: boolean;
};

export type TenantLine = {
  line: number;
  origin?: string;
  tenant_id: string;
  tenant_database: string;
  warehouse: string;
  active: boolean;
};

const ACTIVE_BY_OTHER_NAMES = ["is_active", "activated", "inactive", "enabled", "is_enabled", "disabled", "status"];

export const MAPPINGS: Columns = {
  required: ["source", "store_guid", "company_id", "tenant_id"],
  optional: {
    source_account_id: ["account", "account_id", "source_account", "source_account_guid"],
    active: ACTIVE_BY_OTHER_NAMES,
  },
};

export const TENANTS: Columns = {
  required: ["tenant_id", "tenant_database"],
  optional: { warehouse: ["warehouse_id", "warehouse_name", "tenant_warehouse"], active: ACTIVE_BY_OTHER_NAMES },
};

const MAX_TEXT_LENGTH = 255;
/** What a spreadsheet makes of an id that it takes for a number: 1.2E+11, 1,234,567 or 42.0. */
const REFORMATTED = /^(\d+([.,]\d+)?e\+\d+|\d[.,]\d+e-?\d+|\d{1,3}(,\d{3})+(\.\d+)?|\d+[.,]00?)$/i;
const FORMULA_ERROR = /^#(N\/A|NAME\?|(REF|VALUE|NUM|NULL|SPILL|DIV\/0)!|#+)$/;

export function readMappingsCsv(file: string): MappingLine[] {
  return readCsv(file, MAPPINGS).map(mappingLineOf);
}

export function mappingLineOf(row: CsvRow): MappingLine {
  return {
    line: row.line,
    source: id(row, "source"),
    source_account_id: text(row, "source_account_id", ""),
    store_guid: text(row, "store_guid"),
    padded_store: row.padded("store_guid"),
    company_id: id(row, "company_id"),
    tenant_id: id(row, "tenant_id"),
    active: active(row),
  };
}

export function readTenantsCsv(file: string): TenantLine[] {
  return readCsv(file, TENANTS).map(tenantLineOf);
}

export function tenantLineOf(row: CsvRow): TenantLine {
  return {
    line: row.line,
    tenant_id: id(row, "tenant_id"),
    tenant_database: id(row, "tenant_database"),
    warehouse: id(row, "warehouse", "default"),
    active: active(row),
  };
}

/** A cell's text. Without `ifBlank` the cell is required. */
function text(row: CsvRow, column: string, ifBlank?: string): string {
  const written = row.cell(column);
  // The spreadsheets' own way to say that digits are text.
  const literal = row.exact ? written : /^="([^"]*)"$/.exec(written)?.[1];
  const value = literal ?? written;
  if (value === "") {
    if (ifBlank === undefined) throw row.refusal(`${column} is blank. Fill it in, or remove the row.`);
    return ifBlank;
  }
  const hidden = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\uFFFD]/u.exec(value)?.[0].codePointAt(0);
  if (hidden !== undefined) {
    const code = hidden.toString(16).toUpperCase().padStart(4, "0");
    throw row.refusal(`${column} holds a control, invisible or damaged character, U+${code}. Type the cell again.`);
  }
  if (value.length > MAX_TEXT_LENGTH) {
    throw row.refusal(`${column} is longer than ${MAX_TEXT_LENGTH} characters. Check the cell and its quotes.`);
  }
  if (literal === undefined && REFORMATTED.test(value)) {
    throw row.refusal(
      `${column} is "${value}", which looks like an id that a spreadsheet turned into a number. ` +
        `Format the column as text and enter the id again, or write ="${value}" if it is right.`,
    );
  }
  if (FORMULA_ERROR.test(value)) throw row.refusal(`${column} is the spreadsheet error ${value}. Enter the id.`);
  return value;
}

function id(row: CsvRow, column: string, ifBlank?: string): string {
  const value = text(row, column, ifBlank);
  if (!ID.test(value)) throw row.refusal(`${column} "${value}" is not 1 to 63 of A-Z a-z 0-9 _ -. Correct it.`);
  if (row.short && /^(true|false)$/i.test(value)) {
    throw row.refusal(`${column} is "${value}" and the row has fewer cells than the header. Add the missing cell.`);
  }
  return value;
}

function active(row: CsvRow): boolean {
  const value = text(row, "active", "true");
  if (/^(true|t|yes|y|on|1)$/i.test(value)) return true;
  if (/^(false|f|no|n|off|0)$/i.test(value)) return false;
  throw row.refusal(`active is "${value}". Write true or false (or yes, no, 1, 0).`);
}
