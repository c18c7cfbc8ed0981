import type { Command } from "commander";
import type { Explanation } from "../operations/explain.js";
import { reporting, withControl } from "./context.js";
import { type Flags, report } from "./output.js";

interface ExplainFlags extends Flags {
  readonly source?: string;
  readonly account?: string;
}

export function addExplainCommand(program: Command): void {
  reporting(
    program,
    "explain <table> <key...>",
    "tell where a row is, and why",
    "explain items 7f3c9a52-0c1e-4b7e-9d55-2f6f0e8a1b34",
    "explain order_lines 1041 2 --account acme",
  )
    .option("--source <name>", "only this source")
    .option("--account <id>", "only this account")
    .action(async (table: string, key: string[], flags: ExplainFlags, command: Command) => {
      const [{ explainRow }, { openLake }] = await Promise.all([
        import("../operations/explain.js"),
        import("../lake/open.js"),
      ]);
      const found = await withControl(command, async (control) => {
        const lake = await openLake(control.config.lake);
        return explainRow(control, lake, { table, key, ...flags }).finally(() => lake.close());
      });
      const within = flags.account === undefined ? "" : ` in account ${flags.account}`;
      const none = `No readable event of ${table} ${key.join(" ")}${within} has been routed or held. Look for one that could not be read with "tenant-cdc quarantine list".`;
      await report(
        flags,
        found,
        ...(found.length > 0 ? found.flatMap((one, at) => [at > 0 && "", ...linesOf(one)]) : [none]),
      );
    });
}

function linesOf(row: Explanation): (string | false)[] {
  const fact = (name: string, value: string | number | null | false): string | false =>
    value !== null && value !== false && `  ${name.padEnd(10)}${value}`;
  const loaded = row.loaded === null ? "unknown" : row.loaded ? "yes" : "no";
  return [
    `${row.table} ${row.key}: ${row.outcome.replace("_", " ")}`,
    fact("source", row.source_account_id === null ? row.source : `${row.source}, account ${row.source_account_id}`),
    ...row.parents.map(({ table, key, outcome, own_store }) =>
      fact(
        "parent",
        `${table} ${key} (${outcome.replace("_", " ")}${own_store === null ? "" : `, store ${own_store}`})`,
      ),
    ),
    fact("store", row.store_guid ?? row.own_store),
    fact("mapping", row.mapping_revision !== null && `revision ${row.mapping_revision}`),
    fact(
      "tenant",
      row.tenant_id !== null &&
        `${row.tenant_id} (company ${row.company_id}, database ${row.tenant_database ?? "none"})`,
    ),
    fact("loaded", row.tenant_id !== null && loaded),
    fact("held", row.held_events.length > 0 && row.held_events.map(({ id, reason }) => `${id} (${reason})`).join(", ")),
    row.summary,
  ];
}
