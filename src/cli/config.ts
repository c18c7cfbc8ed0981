import { type Command, Option } from "commander";
import { UsageError } from "../base/errors.js";
import type { AppliedConfig } from "../operations/config-apply.js";
import type { ConfigChanges } from "../operations/config-changes.js";
import type { ConfigPlan } from "../operations/config-plan.js";
import { configOf, reporting, withControl } from "./context.js";
import { type Flags, plural, print, printTable, report, WHEN_CARRIED_OUT } from "./output.js";

interface ApplyFlags extends Flags {
  readonly keepHistory?: boolean;
  readonly purgeHistory?: boolean;
}

const NO_CHANGE = "The configuration's rules are the ones in force.";

const COLUMN_CHANGES: Readonly<Record<ConfigPlan["columns"][number]["change"], string>> = {
  comes: "would be delivered",
  goes: "would no longer be delivered",
  hashed: "would be delivered as a hash",
  unhashed: "would be delivered as it is, and no longer as a hash",
  rehashed: "would have other hashes",
};

export function addConfigCommands(program: Command): void {
  const group = program.command("config").description("change the rules of tables that have rows");

  reporting(
    group,
    "plan",
    "show which tenants would gain and lose rows, and which columns would change; writes nothing",
    "config plan",
  ).action(async (flags: Flags, command: Command) => {
    const [config, { planConfig }, { openStateToRead }] = await Promise.all([
      configOf(command),
      import("../operations/config-plan.js"),
      import("../operations/config-snapshot.js"),
    ]);
    const state = await openStateToRead(config);
    const plan = await planConfig({ config, state }).finally(() => state.close());
    await (flags.json || plan.sources.length === 0 ? report(flags, plan, NO_CHANGE) : printPlan(plan));
  });

  reporting(
    group,
    "apply",
    "make the file's rules the ones in force, and move the rows",
    "config apply --keep-history",
    "config apply --purge-history",
  )
    .addOption(
      new Option(
        "--keep-history",
        "leave the lakes and history tables of the tenants that lose rows or columns as they are",
      ).conflicts("purgeHistory"),
    )
    .option("--purge-history", "also take those values out of the lakes and history tables, as after a wrong rule")
    .action(async (flags: ApplyFlags, command: Command) => {
      if (!flags.keepHistory && !flags.purgeHistory) {
        throw new UsageError(
          "Pass --keep-history (a new policy) or --purge-history (a wrong rule), for the lakes of the tenants that lose rows or columns.",
        );
      }
      const { applyConfig } = await import("../operations/config-apply.js");
      const history = flags.purgeHistory ? "purge" : "keep";
      const applied = await withControl(command, (control) => applyConfig(control, history));
      await report(flags, applied, ...describeApplied(applied));
    });
}

function describeChanges({ sources, differences, removed_tables, removed_sources }: ConfigChanges): string[] {
  return sources.flatMap((name) => {
    if (removed_sources.includes(name)) return `Source ${name} is removed, with all of its rows.`;
    const lines = [
      ...differences.flatMap(({ source, table, part }) =>
        source === name
          ? `  ${part === "hash_key" ? `hash_key, for ${table},` : `tables.${table}.${part}`} changes`
          : [],
      ),
      ...removed_tables.flatMap(({ source, table }) => (source === name ? `  tables.${table} is removed` : [])),
    ];
    if (lines.length > 0) return [`Source ${name}:`, ...lines];
    return `Source ${name} changes only in ways that "tenant-cdc run" accepts by itself.`;
  });
}

async function printPlan(plan: ConfigPlan): Promise<void> {
  await report({}, plan, ...describeChanges(plan), "");
  const shown = await printTable(plan.tenants, [
    ["TENANT", (one) => one.tenant_id],
    ["TABLE", (one) => one.table],
    ["GAINS", (one) => one.gains],
    ["LOSES", (one) => one.loses],
  ]);
  if (shown === 0) await print("No tenant would gain or lose a row.");
  await report(
    {},
    plan,
    ...(plan.columns.length > 0 ? ["", "Columns:"] : []),
    ...plan.columns.map(({ table, column, change }) => `  ${table}.${column} ${COLUMN_CHANGES[change]}`),
    ...(plan.unowned.length > 0 ? ["", "Left with no known owner:"] : []),
    ...plan.unowned.map(
      ({ source, table, reason, rows }) => `  ${plural(rows, "row")} of ${table}, ${reason} (${source})`,
    ),
    "",
    'Nothing was written. To go ahead, run "tenant-cdc config apply" with --keep-history or --purge-history.',
  );
}

function describeApplied(applied: AppliedConfig): string[] {
  if (applied.sources.length === 0) return [`${NO_CHANGE} Nothing is moved or purged.`];
  const history =
    applied.history === "purge"
      ? 'A tenant that loses a row or a column loses its history too. "tenant-cdc status" lists what a run has not done yet.'
      : "A tenant that loses a row or a column keeps its history.";
  return [...describeChanges(applied), `The new rules are in force. ${WHEN_CARRIED_OUT}`, history];
}
