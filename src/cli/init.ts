import type { Command } from "commander";
import type { InitReport } from "../init/init.js";
import { quoted } from "../init/names.js";

interface Flags {
  readonly from: string;
  readonly storeColumn: string;
  readonly schema?: string[];
  readonly config?: string;
  readonly json?: boolean;
}

const EXAMPLES: string = `
It reads definitions, and a sample of each column such as owner_type beside an owner_id.
It never replaces a file, and never writes the password.
PGPASSWORD or MYSQL_PWD keeps the password out of your shell's history.

Examples:
  tenant-cdc init --from postgres://reader@db.example.com/app --store-column shop_id
  tenant-cdc init --from postgres://reader@db.example.com/app --store-column shop_id --schema sales --schema billing
  tenant-cdc init --from mysql://reader@db.example.com/app --store-column workspace_id --config cdc/tenant-cdc.yaml`;

export function addInitCommand(program: Command): void {
  program
    .command("init")
    .description("write a configuration, CSV templates and Debezium settings from a database's schema")
    .requiredOption("--from <url>", "the source database, as postgres://... or mysql://...")
    .requiredOption("--store-column <name>", "the column that says whose a row is, such as shop_id")
    .option("--schema <name>", "a schema, or MySQL database, to read; repeat it for more", collect)
    .option("--json", "report as JSON")
    .addHelpText("after", EXAMPLES)
    .action(async (_flags: Flags, command: Command): Promise<void> => {
      const { from, storeColumn, schema, config = "tenant-cdc.yaml", json } = command.optsWithGlobals<Flags>();
      const { init } = await import("../init/init.js");
      const report = await init({ from, storeColumn, schemas: schema, config });
      process.stdout.write(`${json ? JSON.stringify(report, null, 2) : describe(report, config)}\n`);
    });
}

function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

function describe(report: InitReport, config: string): string {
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
    ...section("Next:", [
      `1. In mappings.csv, give each store a tenant, as in: ${report.source},42,acme,acme_eu`,
      "2. In tenants.csv, give each tenant a database, as in: acme_eu,acme_eu",
      "3. Run debezium-signal.sql on the database, so that you can later ask for a snapshot.",
      `4. Start Debezium with its settings, point the source in ${config} at its stream, and "tenant-cdc check".`,
      '5. Import with "tenant-cdc tenants import tenants.csv" and "tenant-cdc mappings import mappings.csv".',
      '6. Start "tenant-cdc run".',
    ]),
  ].join("\n\n");
}
