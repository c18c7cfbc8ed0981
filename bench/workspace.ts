import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { ROOT } from "./context.js";
import { type Finished, type Started, start } from "./process.js";
import { ACCOUNT, type Store, storesOf } from "./workload.js";

export interface Measured extends Finished {
  readonly peakBytes: number;
  /** All that it passed to `write` and its kin, whether or not that reached the disk. */
  readonly writtenBytes: number;
}

export interface Setup {
  /** Several sources all have the same stores. */
  readonly source: object | readonly object[];
  readonly stores: readonly Store[];
  /** The tables and their policies, if not the standard three. */
  readonly rules?: object;
  /** Where the state, lake and warehouses are, if not embedded. Nothing else is ever set. */
  readonly storage?: object;
}

export function setupOf(path: string, tenants: number, storage?: object): Setup {
  return { source: { type: "file", path }, stores: storesOf(tenants), storage };
}

const TABLES = {
  orders: { key: "order_guid", store: "store_guid", columns: { total: "decimal(12,2)" } },
  items: { key: "item_guid", parent: { table: "orders", via: "order_guid" } },
  item_bumps: { key: "bump_guid", parent: { table: "items", via: "item_guid" } },
};

/** A configuration with its tenants and mappings imported, and the built command to run in it. */
export class Workspace {
  readonly config: string;
  readonly warehouses: string;
  /** How long its tenants and mappings took to import. */
  importSeconds = 0;

  private constructor(readonly folder: string) {
    this.config = join(folder, "tenant-cdc.yaml");
    this.warehouses = join(folder, "data", "warehouses");
  }

  static async create(folder: string, { source, stores, rules, storage }: Setup): Promise<Workspace> {
    const workspace = new Workspace(folder);
    const sources = Object.fromEntries(
      [source].flat().map((one, index) => [`kds${index || ""}`, { ...one, account: { field: "source.name" } }]),
    );
    writeFileSync(workspace.config, stringify({ ...storage, sources, tables: TABLES, ...rules }));
    const files = {
      tenants: ["tenant_id,tenant_database", ...new Set(stores.map(({ tenant }) => `${tenant},${tenant}`))],
      mappings: [
        "source,source_account_id,store_guid,company_id,tenant_id",
        ...Object.keys(sources).flatMap((name) =>
          stores.map(({ store, tenant }) => `${name},${ACCOUNT},${store},company,${tenant}`),
        ),
      ],
    };
    for (const [name, lines] of Object.entries(files)) {
      writeFileSync(join(folder, `${name}.csv`), `${lines.join("\n")}\n`);
      workspace.importSeconds += (await workspace.run(name, "import", join(folder, `${name}.csv`))).seconds;
    }
    return workspace;
  }

  start(...args: string[]): Started<Measured> {
    // A command may end while `run` is ending.
    const usageFile = join(this.folder, `usage-${args[0]}.json`);
    const command = ["--require", join(ROOT, "bench", "peak-memory.cjs"), join(ROOT, "dist", "cli", "main.js")];
    const started = start(process.execPath, [...command, ...args, "--config", this.config], {
      BENCH_USAGE_FILE: usageFile,
    });
    const measured = (result: Finished): Measured => ({ ...result, ...JSON.parse(readFileSync(usageFile, "utf8")) });
    return { ...started, finished: started.finished.then(measured) };
  }

  run(...args: string[]): Promise<Measured> {
    return this.start(...args).finished;
  }

  /** The size of the files in the data folder whose paths start with `prefix`. */
  bytes(prefix: string): number {
    const data = join(this.folder, "data");
    const paths = readdirSync(data, { recursive: true, encoding: "utf8" }).filter((path) => path.startsWith(prefix));
    return paths.map((path) => statSync(join(data, path))).reduce((sum, one) => sum + (one.isFile() ? one.size : 0), 0);
  }
}
