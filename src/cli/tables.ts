import type { Command } from "commander";
import type { Destinations } from "../delivery/destinations.js";
import type { Control } from "../operations/control.js";
import type { SourceVerification } from "../operations/verify-source.js";
import type { Json } from "../values/json.js";
import type { QueryResult } from "../warehouse/warehouse.js";
import { reporting, withControl, withDestinations } from "./context.js";
import {
  type Cell,
  type Column,
  type Flags,
  plural,
  print,
  printArray,
  printTable,
  report,
  toJson,
  WHEN_CARRIED_OUT,
} from "./output.js";
import { matches, printVerifications } from "./verifications.js";

export function addTableCommands(program: Command): void {
  reporting(
    program,
    "query <tenant> <sql>",
    "run read-only SQL on one tenant's warehouse",
    'query taco_town "select count(*) from orders"',
  ).action(async (tenant: string, sql: string, flags: Flags, command: Command) => {
    const { queryTenant } = await import("../operations/warehouses.js");
    await withControl(command, (control) =>
      withDestinations(control, (destinations) =>
        queryTenant(control, destinations, tenant, sql, (result) => printResult(flags, result)),
      ),
    );
  });

  reporting(
    program,
    "verify [tenant]",
    "compare warehouses with the state, value for value; exits 1 on a difference",
    "verify",
    "verify taco_town --json",
    "verify --against-source",
  )
    .option("--against-source", "also compare the state with each postgres source's tables")
    .action(async (tenant: string | undefined, flags: Flags & { againstSource?: boolean }, command: Command) => {
      const { verifyTenant } = await import("../operations/verify.js");
      const sources = flags.againstSource ? await withControl(command, verifySources) : undefined;
      const { TenantRowsOpener } = await import("../operations/tenant-rows.js");
      let opener: InstanceType<typeof TenantRowsOpener> | undefined;
      const tenants = await forTenants(command, tenant, (control, destinations, id) => {
        opener ??= new TenantRowsOpener(control.state);
        return verifyTenant(control, destinations, id, opener);
      });
      if (sources !== undefined && flags.json) await print(toJson({ tenants, sources }));
      else await printVerifications(flags, tenants, sources ?? []);
      if (![...tenants, ...(sources ?? [])].every(matches)) process.exitCode = 1;
    });

  reporting(
    program,
    "export [tenant]",
    "write the current tables as Parquet under curated/",
    "export",
    "export taco_town",
  ).action(async (tenant: string | undefined, flags: Flags, command: Command) => {
    const results = await forTenants(command, tenant, (await import("../operations/warehouses.js")).exportTables);
    const lines = results.flatMap(({ tenant_id, tables, error }) => {
      if (error !== null) return `${tenant_id} failed: ${error}`;
      if (tables.length === 0) return `${tenant_id} has nothing loaded yet.`;
      return tables.map(({ table, rows, location }) => `${tenant_id} ${table}: ${plural(rows, "row")} in ${location}`);
    });
    await report(flags, results, ...(lines.length > 0 ? lines : ["No tenant is mapped."]));
    if (results.some(({ error }) => error !== null)) process.exitCode = 1;
  });

  reporting(
    program,
    "rebuild <tenant>",
    "fill a lost or damaged warehouse anew from the state's images",
    "rebuild taco_town",
  ).action(async (tenant: string, flags: Flags, command: Command) => {
    await withControl(command, async (control) =>
      (await import("../operations/tenants.js")).rebuildTenant(control, tenant),
    );
    await report(flags, { tenant_id: tenant }, `The warehouse of ${tenant} is to be rebuilt. ${WHEN_CARRIED_OUT}`);
  });
}

async function verifySources(control: Control): Promise<SourceVerification[]> {
  return (await import("../operations/verify-source.js")).verifySources(control);
}

async function forTenants<T>(
  command: Command,
  tenant: string | undefined,
  work: (control: Control, destinations: Destinations, tenantId: string) => Promise<T>,
): Promise<T[]> {
  const { selectTenants } = await import("../operations/control.js");
  return withControl(command, (control) =>
    withDestinations(control, async (destinations) => {
      const results: T[] = [];
      for (const load of await selectTenants(control.state, tenant))
        results.push(await work(control, destinations, load.tenant.tenantId));
      return results;
    }),
  );
}

async function printResult(flags: Flags, { columns, rows }: QueryResult): Promise<void> {
  if (flags.json) {
    // Two columns may share a name, and an object would keep only one.
    const names = columns.map((name, at) => (columns.indexOf(name) === at ? name : `${name}:${at + 1}`));
    return printArray(rows, (row) => toJson(Object.fromEntries(names.map((name, at) => [name, row[at] ?? null]))));
  }
  const cell = (value: Json | undefined): Cell =>
    typeof value === "object" ? (value === null ? "NULL" : toJson(value)) : value;
  const table = columns.map((name, at): Column<readonly Json[]> => [name, (row) => cell(row[at])]);
  if ((await printTable(rows, table)) === 0) await print("No rows.");
}
