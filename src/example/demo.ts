import { spawnSync } from "node:child_process";
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { FatalError, UsageError } from "../base/errors.js";
import { shellWord } from "../operations/control.js";
import { readMappingsCsv, readTenantsCsv } from "../registry/csv.js";
import { unmappedStores } from "./stores.js";
import { TABLES } from "./tables.js";

const MAIN = fileURLToPath(new URL("../cli/main.js", import.meta.url));
const EXAMPLE = fileURLToPath(new URL("../../examples/kds/", import.meta.url));
const FILES = ["tenant-cdc.yaml", "mappings.csv", "tenants.csv"];
/** The configuration names it, for editors. */
const SCHEMA = "tenant-cdc.schema.json";
/** Tells a folder that the demo made, and so may empty, from any other. */
const MARKER = ".tenant-cdc-demo";

/** Runs the real commands, as a user would type them. */
export function runDemo(dir: string): void {
  const folder = resolve(dir);
  prepare(folder);
  const say = (text: string): void => void process.stdout.write(`${text}\n`);
  const run = (...args: string[]): string => {
    const { status, stdout, stderr } = spawnSync(process.execPath, [MAIN, ...args], {
      cwd: folder,
      encoding: "utf8",
      timeout: 120_000,
    });
    if (status !== 0) throw new FatalError(`"tenant-cdc ${args.join(" ")}" failed: ${stderr}`);
    return `${stdout}${stderr}`.trimEnd();
  };
  const show = (...args: string[]): void =>
    say(`$ tenant-cdc ${args.map(shellWord).join(" ")}\n${run(...args)}`.trimEnd());
  const tenants = readTenantsCsv(join(folder, "tenants.csv")).map(({ tenant_id }) => tenant_id);
  const showRows = (only: readonly string[]): void => {
    const tables = Object.keys(TABLES);
    const line = (cells: readonly unknown[]): void =>
      say(cells.map((cell, at) => (at === 0 ? String(cell).padEnd(18) : String(cell).padStart(12))).join(""));
    line(["TENANT", ...tables]);
    const counts = `select ${tables.map((table) => `(select count(*) from ${table}) as ${table}`).join(", ")}`;
    for (const tenant of only) line([tenant, ...Object.values(JSON.parse(run("query", tenant, counts, "--json"))[0])]);
  };

  say("1. Seven restaurants share one database. Six are mapped to four tenants.\n");
  show("tenants", "import", "tenants.csv");
  show("mappings", "import", "mappings.csv");
  show(
    "simulate",
    "--out",
    "events/",
    "--unmapped-stores",
    "1",
    "--early-children",
    "0.1",
    "--redeliveries",
    "0.02",
    "--malformed",
    "0.0003",
  );
  say("\n2. Each tenant's warehouse gets its own rows. The rest is held, with the cause.\n");
  show("run", "--once");
  say("");
  showRows(tenants);
  const status = run("status");
  say(`\n${status.slice(status.indexOf("Held, by root cause"))}`);

  const [store] = unmappedStores(1);
  const owner = readMappingsCsv(join(folder, "mappings.csv")).find(
    ({ source_account_id }) => source_account_id === store?.account,
  );
  if (store === undefined || owner === undefined)
    throw new FatalError("The example's mappings do not fit the simulator.");
  const line = [owner.source, store.account, store.store_guid, owner.company_id, owner.tenant_id].join(",");
  appendFileSync(join(folder, "mappings.csv"), `${line}\n`);
  say(
    `\n3. Mapping the seventh store replays its orders, which release their items and bumps.\n\n$ echo ${line} >> mappings.csv`,
  );
  show("mappings", "import", "mappings.csv");
  show("run", "--once");
  say("");
  showRows([owner.tenant_id]);

  const [{ key }] = JSON.parse(run("query", owner.tenant_id, "select min(_cdc_key) as key from item_bumps", "--json"));
  const inCheckout = process.env.npm_lifecycle_event !== undefined;
  const pathTo = (to: string, from: string): string =>
    shellWord(relative(from, to).length < to.length ? relative(from, to) || "." : to);
  say(`\nTry next:\n\n  cd ${pathTo(folder, process.env.INIT_CWD ?? ".")}`);
  for (const command of [
    "status",
    `explain item_bumps ${key}`,
    "quarantine list",
    `query ${owner.tenant_id} "select status, count(*), sum(total) from orders group by status"`,
    "verify",
    "console",
  ]) {
    say(`  ${inCheckout ? `node ${pathTo(MAIN, folder)}` : "tenant-cdc"} ${command}`);
  }
}

function prepare(folder: string): void {
  if (existsSync(folder) && !statSync(folder).isDirectory()) {
    throw new UsageError(`${folder} is a file. Name a new or empty folder.`);
  }
  if (existsSync(folder) && readdirSync(folder).length > 0 && !existsSync(join(folder, MARKER))) {
    throw new UsageError(`${folder} has files that the demo did not make. Name a new or empty folder.`);
  }
  for (const name of ["data", "events"]) rmSync(join(folder, name), { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  writeFileSync(
    join(folder, MARKER),
    "Running the demo here again replaces data, events, the CSVs and the configuration.\n",
  );
  cpSync(join(EXAMPLE, "../..", SCHEMA), join(folder, SCHEMA));
  for (const name of FILES) {
    writeFileSync(join(folder, name), readFileSync(join(EXAMPLE, name), "utf8").replace(`../../${SCHEMA}`, SCHEMA));
  }
}
