import type { Command } from "commander";
import { UsageError } from "../base/errors.js";
import type { Control } from "../operations/control.js";
import type { RowErasureSummary } from "../operations/row-erasure.js";
import { reporting, withControl } from "./context.js";
import { describeDatabase, type Flags, plural, report } from "./output.js";
import { untilErased } from "./wait.js";

interface EraseFlags extends Flags {
  readonly keys?: string;
  readonly descendants?: boolean;
  readonly source?: string;
  readonly account?: string;
  readonly yes?: boolean;
}

const TENANTS_SHOWN = 20;

export function addRowsCommands(program: Command): void {
  const group = program.command("rows").description("erase one person's data");
  reporting(
    group,
    "erase <table> [key...]",
    "remove the earlier values of rows that the source has deleted or anonymised",
    "rows erase contacts 17 --descendants",
    "rows erase contacts 17 18 --descendants --yes",
    "rows erase contacts --keys requests.csv --yes",
  )
    .option("--keys <file>", "a CSV file of keys, whose header names the key's columns")
    .option("--descendants", "also the rows beneath them, by parent links")
    .option("--source <name>", "only this source")
    .option("--account <id>", "only this account")
    .option("--yes", "erase for good; without it, this only shows what would go")
    .action((table: string, parts: string[], flags: EraseFlags, command: Command) =>
      withControl(command, (control) => eraseRows(control, table, parts, flags)),
    );
}

async function eraseRows(control: Control, table: string, parts: readonly string[], flags: EraseFlags): Promise<void> {
  const { planRowErasure, readRowErasure, startRowErasure } = await import("../operations/row-erasure.js");
  const { source, account, descendants = false } = flags;
  const keys = await keysFrom(control, table, parts, flags.keys);
  const plan = await planRowErasure(control, { table, keys, descendants, source, account });
  if (!flags.yes) {
    const last = "Nothing was changed. Add --yes to erase them for good.";
    return report(
      flags,
      { ...plan.summary, erased: false },
      "This would erase the earlier values of:",
      ...describe(plan.summary),
      last,
    );
  }
  const erasure = await startRowErasure(control, plan);
  const receipt = await untilErased(control.config, () => readRowErasure(control, erasure));
  await report(
    flags,
    { ...receipt, erased: true },
    `Receipt ${receipt.receipt}: at ${receipt.erased_at}, ${receipt.erased_by} erased the earlier values of:`,
    ...describe(receipt),
  );
}

async function keysFrom(
  { config }: Control,
  table: string,
  parts: readonly string[],
  file: string | undefined,
): Promise<string[]> {
  const [{ keyColumnsOf }, { keyFromParts }, { readCsv }] = await Promise.all([
    import("../operations/row-key.js"),
    import("../values/key.js"),
    import("../registry/csv-table.js"),
  ]);
  const columns = keyColumnsOf(config, table);
  if (parts.length % columns.length !== 0) {
    throw new UsageError(`The key of ${table} is ${columns.join(", ")}. Give one value for each column, for each row.`);
  }
  const keys: string[] = [];
  for (let at = 0; at < parts.length; at += columns.length)
    keys.push(keyFromParts(parts.slice(at, at + columns.length)));
  for (const row of file === undefined ? [] : readCsv(file, { required: columns, optional: {} })) {
    const cells = columns.map((column) => row.padded(column) ?? row.cell(column));
    if (cells.includes(""))
      throw row.refusal(`${columns[cells.indexOf("")]} is empty. Fill it in, or remove the line.`);
    // A spreadsheet writes a long number so, and its last digits are lost.
    if (cells.some((cell) => /^\d([.,]\d+)?E\+\d+$/.test(cell)))
      throw row.refusal("a key is a rounded number. Format the column as text, and export it again.");
    keys.push(keyFromParts(cells));
  }
  if (keys.length === 0)
    throw new UsageError(`Give the keys of the rows of ${table}, or --keys with a file that has some.`);
  return keys;
}

function describe({
  table,
  tables,
  not_found,
  tenants,
  former_databases,
  undecided_events,
}: RowErasureSummary): (string | false)[] {
  const kept = tables.reduce((sum, { rows, deleted }) => sum + rows - deleted, 0);
  const more = tenants.length > TENANTS_SHOWN ? `, and ${tenants.length - TENANTS_SHOWN} more` : "";
  return [
    ...tables.map(({ table, rows, deleted }) => `  ${plural(rows, "row")} of ${table}, ${deleted} of them deleted`),
    `in the state, and in the lakes and warehouses of: ${tenants.slice(0, TENANTS_SHOWN).join(", ") || "no tenant"}${more}`,
    not_found > 0 &&
      `NOT found: ${plural(not_found, "key")} of ${table}. Each counts as that of a row whose record has expired, so check the spelling.`,
    kept > 0 &&
      `NOT erased: the present values of ${plural(kept, "row")} that the source still has. Delete or anonymise those there first.`,
    ...former_databases.map(
      (one) => `NOT erased: the former database ${describeDatabase(one)}. Drop it, if it is still there.`,
    ),
    undecided_events > 0 &&
      `NOT decided: ${plural(undecided_events, "held event")} with no readable key. Look at those with "tenant-cdc quarantine list".`,
  ];
}
