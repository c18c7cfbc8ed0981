import { type Command, Option } from "commander";
import { UsageError } from "../base/errors.js";
import { purgeCommand } from "../operations/control.js";
import type { ImportResult, MappingFilter, MappingView } from "../operations/mappings.js";
import type { Moved } from "../operations/stores.js";
import { reporting, withControl, withRegistries } from "./context.js";
import { type Column, describeDatabase, type Flags, list, plural, report, WHEN_CARRIED_OUT } from "./output.js";

const mappings = (): Promise<typeof import("../operations/mappings.js")> => import("../operations/mappings.js");
const stores = (): Promise<typeof import("../operations/stores.js")> => import("../operations/stores.js");

const COLUMNS: readonly Column<MappingView>[] = [
  ["SOURCE", (one) => one.source],
  ["ACCOUNT", (one) => one.source_account_id || null],
  ["STORE", (one) => one.store_guid],
  ["COMPANY", (one) => one.company_id],
  ["TENANT", (one) => one.tenant_id],
  ["STATUS", (one) => one.status],
  ["REVISION", (one) => one.revision],
  ["SINCE", (one) => one.updated_at],
];

export interface ImportFlags extends Flags {
  readonly dryRun?: boolean;
}

export function describeImport({ added, updated, unchanged, revision }: ImportResult, { dryRun }: ImportFlags): string {
  const counts = `${added} added, ${updated} updated, ${unchanged} unchanged`;
  return dryRun
    ? `Dry run, so nothing was written: ${counts}.`
    : `${counts}${revision === null ? "" : `, as revision ${revision}`}.`;
}

interface MoveFlags extends Flags {
  readonly account?: string;
  readonly company?: string;
  readonly keepHistory?: boolean;
  readonly purgeHistory?: boolean;
  readonly from?: string;
}

function describeMove(moved: Moved): string[] {
  const { store, from, to, moves_rows, not_purged } = moved;
  const lines = moves_rows
    ? [
        `Store ${store} moves from ${from} to ${to}. ${WHEN_CARRIED_OUT}`,
        "Change the store's line in your mappings CSV too.",
      ]
    : [`The mapping of store ${store} stays as it is.`];
  if (not_purged === null) return lines;
  return [
    ...lines,
    `Its history leaves ${from}. "tenant-cdc status" lists the purge until a run has done it.`,
    ...not_purged.tenants.flatMap((tenant) => [
      `NOT purged: ${tenant} had the store earlier, and keeps that history. If that mapping was wrong too, run:`,
      `  ${purgeCommand(moved, tenant)}`,
    ]),
    ...not_purged.databases.map(
      (one) =>
        `NOT purged: ${describeDatabase(one)}, a former database of ${one.tenant_id}, may hold the store's rows. ` +
        "Drop it by hand, unless it is gone or in use again.",
    ),
  ];
}

export function addMappingsCommands(program: Command): void {
  const group = program.command("mappings").description("say which tenant each store belongs to");

  reporting(
    group,
    "import <file>",
    "add and update mappings from a CSV, all or none",
    "mappings import mappings.csv --dry-run",
  )
    .addHelpText("after", "\nColumns: source, [source_account_id], store_guid, company_id, tenant_id, [active]")
    .option("--dry-run", "check the file, and write nothing")
    .action(async (file: string, flags: ImportFlags, command: Command) => {
      const lines = (await import("../registry/csv.js")).readMappingsCsv(file);
      const { importMappings } = await mappings();
      const result = await withRegistries(command, (control) =>
        importMappings(control, file, lines, { dryRun: flags.dryRun === true }),
      );
      const releases = `This ${flags.dryRun ? "would release" : "releases"} ${plural(result.releases, "held event")}.`;
      await report(
        flags,
        result,
        describeImport(result, flags),
        result.releases > 0 && `${releases}${flags.dryRun ? "" : ` ${WHEN_CARRIED_OUT}`}`,
        ...result.needs_snapshot.map(
          ({ source, store_guid }) =>
            `Warning: store ${store_guid} of ${source} was erased, so its new tenant gets only rows that change from ` +
            "now on. For the rest, take a Debezium snapshot once it is mapped.",
        ),
      );
    });

  for (const [name, description, read] of [
    ["list", "list the current mappings", "listMappings"],
    ["history", "list every revision of the mappings, oldest first", "listMappingHistory"],
  ] as const) {
    reporting(group, name, description, `mappings ${name} --tenant taco_town`)
      .option("--source <name>", "only this source")
      .option("--account <id>", "only this account")
      .option("--store <id>", "only this store")
      .option("--tenant <id>", "only this tenant")
      .action(async (flags: Flags & MappingFilter, command: Command) => {
        const records = await withControl(command, async (control) => (await mappings())[read](control, flags));
        const filtered = flags.source ?? flags.account ?? flags.store ?? flags.tenant;
        const none = 'No mappings. Add some with "tenant-cdc mappings import FILE".';
        await list(flags, records, COLUMNS, filtered === undefined ? none : "No mapping matches.");
      });
  }

  reporting(
    group,
    "move <source> <store> <tenant>",
    "give a store and its rows to another tenant",
    "mappings move kds store-17 new_owner --keep-history",
    "mappings move kds store-17 true_owner --purge-history",
  )
    .addOption(
      new Option("--keep-history", "leave the old tenant's lake as it is, as after a sale").conflicts("purgeHistory"),
    )
    .option("--purge-history", "also take the store's values out of the old tenant's lake, as after a wrong mapping")
    .addOption(
      new Option("--from <tenant>", "purge this earlier owner, of a store that has already moved").conflicts(
        "keepHistory",
      ),
    )
    .option("--account <id>", "needed if several accounts have the store")
    .option("--company <id>", "the company of a tenant that has no store yet; the default is the store's")
    .action(async (source: string, store: string, tenant: string, flags: MoveFlags, command: Command) => {
      if (!flags.keepHistory && !flags.purgeHistory) {
        throw new UsageError(
          "Pass --keep-history (a sale) or --purge-history (a wrong mapping), for the old tenant's lake.",
        );
      }
      const { account, company, from } = flags;
      const history = flags.purgeHistory ? "purge" : "keep";
      const move = { source, store, tenant, account, company, from, history } as const;
      const moved = await withRegistries(command, async (control) => (await stores()).moveStore(control, move));
      await report(flags, moved, ...describeMove(moved));
    });

  reporting(
    group,
    "confirm",
    "list the changes that a restored state has lost; exits 1 while they stop the pipeline",
    "mappings confirm",
    "mappings confirm --yes",
  )
    .option("--yes", "go on without them: the mappings and tenants are right as they are")
    .action(async (flags: Flags & { yes?: boolean }, command: Command) => {
      const [{ confirmRegistries }, { describeDecision }] = await Promise.all([
        import("../operations/mark.js"),
        import("../restore/decisions.js"),
      ]);
      const result = await withControl(command, (control) =>
        confirmRegistries(control, { overrule: flags.yes === true }),
      );
      const lines = [
        ...result.lost.map((one) => `  revision ${one.revision}: ${describeDecision(one)}`),
        ...result.damaged.map((path) => `  whatever the damaged mark ${path} held`),
      ];
      if (lines.length === 0)
        return report(flags, result, "The state has every change that its mark in the lake holds.");
      const next = result.confirmed
        ? "The pipeline goes on without them. The audit log keeps this list."
        : "Repeat them, oldest first, and the pipeline goes on. If the state is right without them, add --yes.";
      await report(flags, result, "The state has lost these changes:", ...lines, next);
      if (!result.confirmed) process.exitCode = 1;
    });

  reporting(
    group,
    "ignore <source> <store>",
    "mark a store as deliberately nobody's; mapping it later loads its rows",
    "mappings ignore kds test-kitchen",
  )
    .option("--account <id>", "needed unless a mapping or held event shows the one account that has the store")
    .action(async (source: string, store: string, flags: Flags & { account?: string }, command: Command) => {
      const name = { source, store, account: flags.account };
      const ignored = await withRegistries(command, async (control) => (await stores()).ignoreStore(control, name));
      const leaves = ignored.from === null ? "" : `, and its rows leave tenant ${ignored.from}`;
      await report(
        flags,
        ignored,
        `Store ${ignored.store} is ignored${leaves}. ${WHEN_CARRIED_OUT}`,
        ignored.from !== null && "Take the store's line out of your mappings CSV, or its next import maps it again.",
        ignored.from !== null && `The lake of ${ignored.from} keeps the store's history.`,
        !ignored.known &&
          `Warning: no mapping or held event names this store${ignored.account === "" ? "" : ` under account ${ignored.account}`}. ` +
            'If you meant one that has events, check the spelling with "tenant-cdc mappings list" or "tenant-cdc status".',
      );
    });
}
