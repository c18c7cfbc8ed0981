import type { Command } from "commander";
import type { InitReport } from "../init/init.js";
import { quoted } from "../init/names.js";

interface Flags {
  readonly from: string;
  readonly storeColumn: string;
  readonly schema?: string[];
  readonly config?: string;
  readonly direct?: boolean;
  readonly tenantPerStore?: boolean;
  readonly json?: boolean;
}

const EXAMPLES: string = `
It reads definitions, and a sample of each column such as owner_type beside an owner_id.
It never replaces a file, and never writes the password into the configuration.
PGPASSWORD or MYSQL_PWD keeps the password out of your shell's history.

Examples:
  tenant-cdc init --from "$DATABASE_URL" --store-column account_id --direct --tenant-per-store
  tenant-cdc init --from postgres://reader@db.example.com/app --store-column shop_id
  tenant-cdc init --from postgres://reader@db.example.com/app --store-column shop_id --schema sales --schema billing
  tenant-cdc init --from mysql://reader@db.example.com/app --store-column workspace_id --config cdc/tenant-cdc.yaml`;

export function addInitCommand(program: Command): void {
  program
    .command("init")
    .description("write a configuration from a database's schema, to read it directly or through Debezium")
    .requiredOption("--from <url>", "the source database, as postgres://... or mysql://...")
    .requiredOption("--store-column <name>", "the column that says whose a row is, such as shop_id")
    .option("--schema <name>", "a schema, or MySQL database, to read; repeat it for more", collect)
    .option("--direct", "read a PostgreSQL database's log directly, with no Debezium")
    .option("--tenant-per-store", "give each store a tenant of its own, now and later, with no CSV files")
    .option("--json", "report as JSON")
    .addHelpText("after", EXAMPLES)
    .action(async (_flags: Flags, command: Command): Promise<void> => {
      const flags = command.optsWithGlobals<Flags>();
      const { from, storeColumn, schema, config = "tenant-cdc.yaml", direct, tenantPerStore, json } = flags;
      const { init } = await import("../init/init.js");
      const report = await init({ from, storeColumn, schemas: schema, config, direct, tenantPerStore });
      const text = json ? JSON.stringify(report, null, 2) : describe(report, config, nextSteps(report, config, flags));
      process.stdout.write(`${text}\n`);
    });
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function nextSteps({ source, files }: InitReport, config: string, { direct, tenantPerStore }: Flags): string[] {
  const secret = files.find((file) => file.endsWith(".env"));
  const steps = [
    secret !== undefined && `Keep ${secret} out of version control. It has the password, and only you can read it.`,
    !tenantPerStore && `In mappings.csv, give each store a tenant, as in: ${source},42,acme,acme_eu`,
    !tenantPerStore && "In tenants.csv, give each tenant a database, as in: acme_eu,acme_eu",
    !direct && "Run debezium-signal.sql on the database, so that you can later ask for a snapshot.",
    !direct && `Start Debezium with its settings, point the source in ${config} at its stream, and "tenant-cdc check".`,
    !tenantPerStore &&
      'Import with "tenant-cdc tenants import tenants.csv" and "tenant-cdc mappings import mappings.csv".',
    `Start "tenant-cdc run".${direct ? ` If you later stop for good, run "tenant-cdc sources release ${source}".` : ""}`,
  ];
  return steps.filter(Boolean).map((step, at) => `${at + 1}. ${step}`);
}

function describe(report: InitReport, config: string, next: readonly string[]): string {
  const section = (title: string, lines: readonly string[]): string[] =>
    lines.length > 0 ? [[title, ...lines.map((line) => `  ${line}`)].join("\n")] : [];
  const remarks = (all: InitReport["notes"]): string[] => all.map(({ table, message }) => `${table}: ${message}`);
  const width = Math.max(0, ...report.configured.map(({ table }) => table.length));
  const configured = report.configured.map(({ table, store, parent }) => {
    const ways = [store && `store ${quoted(store)}`, parent && `parent ${parent}`];
    return `${table.padEnd(width)}  ${ways.filter(Boolean).join(", ")}`;
  });
  const withheld = report.withheld.map(({ table, column, reason }) => `${table}.${quoted(column)}: ${reason}`);
  const skipped = report.skipped.map(({ table, kind }) => `${table} (${kind})`);
  return [
    ...section("Configured:", configured),
    ...section(`For you to decide (left out, and marked DECIDE in ${config}):`, remarks(report.undecided)),
    ...section("Configured, but with rows to decide (also marked DECIDE):", remarks(report.optional)),
    ...section(`Columns left out (comments under include in ${config}):`, withheld),
    ...section("Notes:", [...report.warnings, ...remarks(report.notes)]),
    ...section("Skipped:", skipped),
    ...section("Wrote:", report.files),
    ...section("Next:", next),
  ].join("\n\n");
}
