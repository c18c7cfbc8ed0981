import { lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, UsageError } from "../base/errors.js";
import type { Catalog } from "./catalog.js";
import { configText, SCHEMA_FILE } from "./config-text.js";
import { connectText, serverText } from "./debezium.js";
import { withoutHelpers } from "./helper-tables.js";
import { listingsOf } from "./include.js";
import { loginOf } from "./login.js";
import { fullName, quoted } from "./names.js";
import { planTables } from "./plan.js";
import { readCatalog } from "./read-catalog.js";
import { registryLines } from "./registry-text.js";
import { SIGNAL_FILE, signalText } from "./signal-text.js";

interface InitOptions {
  readonly from: string;
  readonly storeColumn: string;
  /** PostgreSQL schemas or MySQL databases. The default is every schema, or the URL's database. */
  readonly schemas?: readonly string[];
  /** The configuration to write. The other files go beside it. */
  readonly config: string;
  /** Reads the database directly, in place of Debezium's stream. */
  readonly direct?: boolean;
  /** Has queries give each store a tenant of its own, in place of the CSV files. */
  readonly tenantPerStore?: boolean;
}

type NewFile = readonly [path: string, text: string, mode?: number];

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

/** Writes a configuration and the files that go with it: all of them, or none. */
export async function init(options: InitOptions): Promise<InitReport> {
  const { from, storeColumn, schemas = [], config, direct = false, tenantPerStore = false } = options;
  if (direct && !from.startsWith("postgres")) {
    throw new UsageError("--direct reads only PostgreSQL. Leave it out, and init writes settings for Debezium.");
  }
  const read = withoutHelpers(await readCatalog(from, schemas));
  const catalog = direct ? withGeneratedColumns(read, storeColumn) : read;
  const plans = planTables(catalog, storeColumn);
  const configured = plans.filter(({ problem }) => !problem);
  const tables = configured.map(({ table }) => table);
  const source = catalog.server.database.replace(/[^\w-]+/g, "_").slice(0, 63) || "main";
  const beside = (name: string): string => join(dirname(config), name);
  const login = loginOf(from, config);
  const url = quoted(login.url);
  const registry = tenantPerStore ? registryLines(catalog, plans, storeColumn, source, url) : [];
  const files: NewFile[] = [
    [config, configText(catalog, plans, { source, directUrl: direct ? url : undefined, registry })],
    [beside(SCHEMA_FILE), readFileSync(new URL(`../../${SCHEMA_FILE}`, import.meta.url), "utf8")],
  ];
  if (login.secret && (direct || tenantPerStore)) files.push([...login.secret, 0o600]);
  if (!tenantPerStore) {
    files.push(
      [beside("mappings.csv"), "source,store_guid,company_id,tenant_id\n"],
      [beside("tenants.csv"), "tenant_id,tenant_database\n"],
    );
  }
  if (!direct) {
    files.push(
      [beside("debezium-connect.json"), connectText(catalog.server, tables, source)],
      [beside("debezium-server.properties"), serverText(catalog.server, tables, source)],
      [beside(SIGNAL_FILE), signalText(catalog.server, tables, source)],
    );
  }
  writeNew(files, direct ? dirname(config) : beside("events"));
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

/** The direct source works generated columns out, though not surely enough for every rule. */
function withGeneratedColumns(catalog: Catalog, storeColumn: string): Catalog {
  const tables = catalog.tables.map((table) => {
    const inRules = [storeColumn, ...table.key, ...table.foreignKeys.flatMap(({ columns }) => columns)];
    return {
      ...table,
      columns: table.columns.map((one) => ({ ...one, streamed: one.streamed || !inRules.includes(one.name) })),
    };
  });
  return { ...catalog, tables };
}

function writeNew(files: readonly NewFile[], folder: string): void {
  const written: string[] = [];
  try {
    const existing = files.map(([path]) => path).filter((path) => lstatSync(path, { throwIfNoEntry: false }));
    if (existing.length > 0) throw new Error(`init never replaces a file, and found ${existing.join(", ")}`);
    mkdirSync(folder, { recursive: true });
    for (const [path, text, mode] of files) {
      writeFileSync(path, text, { flag: "wx", mode });
      written.push(path);
    }
  } catch (error) {
    for (const path of written) rmSync(path);
    throw new UsageError(`${messageOf(error)}. Use another folder, as with --config new/tenant-cdc.yaml.`);
  }
}
