import { lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, UsageError } from "../base/errors.js";
import { configText, SCHEMA_FILE } from "./config-text.js";
import { connectText, serverText } from "./debezium.js";
import { withoutHelpers } from "./helper-tables.js";
import { listingsOf } from "./include.js";
import { fullName } from "./names.js";
import { planTables } from "./plan.js";
import { readCatalog } from "./read-catalog.js";
import { SIGNAL_FILE, signalText } from "./signal-text.js";

interface InitOptions {
  readonly from: string;
  readonly storeColumn: string;
  /** PostgreSQL schemas or MySQL databases. The default is every schema, or the URL's database. */
  readonly schemas?: readonly string[];
  /** The configuration to write. The other files go beside it. */
  readonly config: string;
}

interface Remark {
  readonly table: string;
  readonly message: string;
}

export interface InitReport {
  readonly files: readonly string[];
  readonly source: string;
  readonly configured: readonly { table: string; store: string | null; parent: string | null }[];
  readonly undecided: readonly Remark[];
  /** Tables that are configured, and have a proposal for the rows that lack a store. */
  readonly optional: readonly Remark[];
  /** The columns of configured tables that `include` leaves out. */
  readonly withheld: readonly { table: string; column: string; reason: string }[];
  readonly notes: readonly Remark[];
  readonly skipped: readonly { table: string; kind: string }[];
  readonly warnings: readonly string[];
}

/** Writes a configuration, CSV templates and Debezium settings for a database: all of them, or none. */
export async function init({ from, storeColumn, schemas = [], config }: InitOptions): Promise<InitReport> {
  const catalog = withoutHelpers(await readCatalog(from, schemas));
  const plans = planTables(catalog, storeColumn);
  const configured = plans.filter(({ problem }) => !problem);
  const tables = configured.map(({ table }) => table);
  const source = catalog.server.database.replace(/[^\w-]+/g, "_").slice(0, 63) || "main";
  const beside = (name: string): string => join(dirname(config), name);
  const files: [path: string, text: string][] = [
    [config, configText(catalog, plans, source)],
    [beside(SCHEMA_FILE), readFileSync(new URL(`../../${SCHEMA_FILE}`, import.meta.url), "utf8")],
    [beside("mappings.csv"), "source,store_guid,company_id,tenant_id\n"],
    [beside("tenants.csv"), "tenant_id,tenant_database\n"],
    [beside("debezium-connect.json"), connectText(catalog.server, tables, source)],
    [beside("debezium-server.properties"), serverText(catalog.server, tables, source)],
    [beside(SIGNAL_FILE), signalText(catalog.server, tables, source)],
  ];
  writeNew(files, beside("events"));
  return {
    files: files.map(([path]) => path),
    source,
    configured: configured.map(({ table, choices: [rule] }) => ({
      table: fullName(table),
      store: rule?.store ?? null,
      parent: rule?.parents?.[0] ? fullName(rule.parents[0].target) : null,
    })),
    undecided: plans.flatMap(({ table, problem }) => (problem ? [{ table: fullName(table), message: problem }] : [])),
    optional: plans.flatMap(({ table, option }) =>
      option ? [{ table: fullName(table), message: option.message }] : [],
    ),
    withheld: tables.flatMap((table) =>
      listingsOf(table).flatMap(({ column, reason }) => (reason ? [{ table: fullName(table), column, reason }] : [])),
    ),
    notes: plans.flatMap(({ table, notes }) => notes.map((message) => ({ table: fullName(table), message }))),
    skipped: catalog.skipped
      .filter(({ schema }) => catalog.schemas.includes(schema))
      .map((one) => ({ table: fullName(one), kind: one.kind })),
    warnings: catalog.server.warnings,
  };
}

function writeNew(files: readonly (readonly [path: string, text: string])[], events: string): void {
  const written: string[] = [];
  try {
    const existing = files.map(([path]) => path).filter((path) => lstatSync(path, { throwIfNoEntry: false }));
    if (existing.length > 0) throw new Error(`init never replaces a file, and found ${existing.join(", ")}`);
    mkdirSync(events, { recursive: true });
    for (const [path, text] of files) {
      writeFileSync(path, text, { flag: "wx" });
      written.push(path);
    }
  } catch (error) {
    for (const path of written) rmSync(path);
    throw new UsageError(`${messageOf(error)}. Use another folder, as with --config new/tenant-cdc.yaml.`);
  }
}
