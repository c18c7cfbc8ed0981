import type { Command } from "commander";
import { reporting, withControl, withRegistries } from "./context.js";
import { erase } from "./erase.js";
import { describeImport, type ImportFlags } from "./mappings.js";
import { type Flags, list, report, WHEN_CARRIED_OUT } from "./output.js";

const tenants = (): Promise<typeof import("../operations/tenants.js")> => import("../operations/tenants.js");

export function addTenantsCommands(program: Command): void {
  const group = program.command("tenants").description("say which database each tenant has; pause or erase one");

  reporting(group, "import <file>", "add and update tenants from a CSV, all or none", "tenants import tenants.csv")
    .addHelpText("after", "\nColumns: tenant_id, tenant_database, [warehouse], [active]")
    .option("--dry-run", "check the file, and write nothing")
    .action(async (file: string, flags: ImportFlags, command: Command) => {
      const lines = (await import("../registry/csv.js")).readTenantsCsv(file);
      const { importTenants } = await tenants();
      const result = await withRegistries(command, (control) =>
        importTenants(control, file, lines, { dryRun: flags.dryRun === true }),
      );
      const advice = result.needs_rebuild.map(
        (id) => `Tenant ${id} gets another database. Unless you move its tables there, run "tenant-cdc rebuild ${id}".`,
      );
      await report(flags, result, describeImport(result, flags), ...advice);
    });

  reporting(group, "list", "list the registered tenants", "tenants list --json").action(
    async (flags: Flags, command: Command) => {
      await list(
        flags,
        await withControl(command, (await tenants()).listTenants),
        [
          ["TENANT", (one) => one.tenant_id],
          ["COMPANY", (one) => one.company_id],
          ["WAREHOUSE", (one) => one.warehouse],
          ["DATABASE", (one) => one.tenant_database],
          ["STATUS", (one) => (one.erased ? "erased" : !one.active ? "inactive" : one.paused ? "paused" : "active")],
          ["REVISION", (one) => one.revision],
          ["SINCE", (one) => one.updated_at],
        ],
        'No tenants. Add some with "tenant-cdc tenants import FILE".',
      );
    },
  );

  reporting(
    group,
    "set-company <tenant...>",
    "correct the company of tenants, in their mappings and their lake paths",
    "tenants set-company taco_town --company taco",
  )
    .requiredOption("--company <id>", "the right company; the tenants of one account change together")
    .action(async (ids: string[], flags: Flags & { company: string }, command: Command) => {
      const { setCompany } = await import("../operations/company.js");
      const result = await withRegistries(command, (control) => setCompany(control, ids, flags.company));
      await report(
        flags,
        result,
        ...result.tenants.map(
          ({ tenant_id, from }) => `Tenant ${tenant_id} moves from company ${from} to ${flags.company}.`,
        ),
        `The lake objects move too. ${WHEN_CARRIED_OUT}`,
        "Change the company in your mappings CSV, and in whatever reads the lake by its paths.",
      );
    });

  for (const [action, description, done] of [
    [
      "pause",
      "stop loading a tenant, for warehouse maintenance; its batches wait",
      "is paused. A load that is under way still finishes",
    ],
    ["resume", "load a paused tenant again", "is resumed"],
  ] as const) {
    reporting(group, `${action} <tenant>`, description, `tenants ${action} taco_town`).action(
      async (tenant: string, flags: Flags, command: Command) => {
        await withControl(command, async (control) => (await tenants()).switchTenant(control, tenant, action));
        await report(flags, { tenant_id: tenant, paused: action === "pause" }, `Tenant ${tenant} ${done}.`);
      },
    );
  }

  reporting(
    group,
    "erase <tenant>",
    "remove a tenant's warehouse, lake objects, images and held events for good",
    "tenants erase taco_town",
    "tenants erase taco_town --yes",
  )
    .option("--yes", "do it; without this, only show what would go")
    .action((tenant: string, flags: Flags & { yes?: boolean }, command: Command) =>
      withRegistries(command, (control) => erase(control, tenant, flags)),
    );
}
