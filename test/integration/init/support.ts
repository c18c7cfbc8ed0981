import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseConfig, readConfig } from "../../../src/config/config.js";
import { init } from "../../../src/init/init.js";
import { scratchFolder } from "../../support/folders.js";
import { uncommented } from "./uncomment.js";

/** Runs init into a new folder, and reads back what it wrote as the pipeline would. */
export async function initialised(from: string, storeColumn: string, schemas: string[] = []) {
  const folder = scratchFolder();
  const file = join(folder, "tenant-cdc.yaml");
  const report = await init({ from, storeColumn, schemas, config: file });
  const text = (name) => readFileSync(join(folder, name), "utf8");
  const { tables, ignore_tables } = readConfig(file, {});
  const byTable = (remarks) => {
    const about = (table) => remarks.filter((one) => one.table === table).map(({ message }) => message);
    return Object.fromEntries(remarks.map(({ table }) => [table, about(table).join("\n")]));
  };
  return {
    file,
    report,
    text,
    tables,
    ignored: ignore_tables,
    routes: Object.fromEntries(
      [...tables].map(([name, { key, store, parents }]) => [name, { key, store, parent: parents[0] }]),
    ),
    undecided: byTable(report.undecided),
    optional: byTable(report.optional),
    accepted: (edits?: Parameters<typeof uncommented>[1]) =>
      parseConfig(uncommented(text("tenant-cdc.yaml"), edits), file).tables,
    notes: byTable(report.notes),
    connector: JSON.parse(text("debezium-connect.json")).config,
    everything: readdirSync(folder)
      .filter((name) => name !== "events")
      .map(text)
      .concat(JSON.stringify(report))
      .join("\n"),
  };
}
