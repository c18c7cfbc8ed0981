import { type Command, Option } from "commander";
import { UsageError } from "../base/errors.js";
import { QUARANTINE_REASONS } from "../model/problem.js";
import type { HeldKind, HeldRecord, Selection } from "../operations/held.js";
import { positiveInteger, reporting, withControl } from "./context.js";
import { type Column, type Flags, list, plural, report, toJson, WHEN_CARRIED_OUT } from "./output.js";

const held = (): Promise<typeof import("../operations/held.js")> => import("../operations/held.js");

interface HeldFlags extends Flags, Omit<Selection, "kind" | "ids"> {
  readonly all?: boolean;
  readonly limit?: number;
  readonly after?: string;
}

const COLUMNS: readonly Column<HeldRecord>[] = [
  ["ID", (one) => one.id],
  ["REASON", (one) => one.reason],
  ["ACCOUNT", (one) => one.source_account_id],
  ["TABLE", (one) => one.table],
  ["KEY", (one) => one.key],
  ["DETAIL", (one) => (one.waiting_for ? `${one.detail} (${one.waiting_for.key})` : one.detail)],
];

function withFilters(command: Command, kind: HeldKind): Command {
  return command
    .addOption(
      new Option("--reason <reason>", "only this reason").choices(
        kind === "parked" ? ["missing_parent"] : QUARANTINE_REASONS,
      ),
    )
    .option("--source <name>", "only this source")
    .option("--table <name>", "only this table")
    .option("--account <id>", "only this account")
    .option("--store <id>", "only this store")
    .option("--cause <id>", "only this root cause, from status --json");
}

function filtersOf(
  { reason, source, table, account, store, cause }: HeldFlags,
  ids: readonly string[] = [],
): Selection {
  return { reason, source, table, account, store, cause, ids: ids.length > 0 ? ids : undefined };
}

export function addHeldCommands(program: Command): void {
  const quarantine = program
    .command("quarantine")
    .description("look at, replay or discard events that cannot get a tenant");
  addKind(quarantine, "quarantined");
  const replay = reporting(
    quarantine,
    "replay [id...]",
    "decode and resolve quarantined events again; repairs do this by themselves",
    "quarantine replay",
  );
  withFilters(replay, "quarantined")
    .option("--all", "every quarantined event, which is the default")
    .action(async (ids: string[], flags: HeldFlags, command: Command) => {
      const events = await withControl(command, async (control) =>
        (await held()).replayHeld(control, filtersOf(flags, ids)),
      );
      await report(
        flags,
        { events },
        `${plural(events, "event")} to replay.${events > 0 ? ` ${WHEN_CARRIED_OUT}` : ""}`,
      );
    });
  addKind(program.command("parked").description("look at or discard events that wait for their parent"), "parked");
}

function addKind(group: Command, kind: HeldKind): void {
  const name = group.name();
  withFilters(
    reporting(group, "list", `list ${kind} events, oldest first`, `${name} list --table items --limit 20`),
    kind,
  )
    .option("--limit <n>", "stop after this many", positiveInteger)
    .option("--after <id>", "start after this event")
    .action((flags: HeldFlags, command: Command) =>
      withControl(command, async (control) => {
        const records = (await held()).listHeld(control, { ...filtersOf(flags), kind }, flags);
        await list(flags, records, COLUMNS, `No ${kind} events.`);
      }),
    );

  reporting(group, "show <id>", "show one event, with its body", `${name} show 42`).action(
    async (id: string, flags: Flags, command: Command) => {
      const record = await withControl(command, async (control) => (await held()).showHeld(control, id, kind));
      const lines = Object.entries(record).map(
        ([field, value]) => `${field.padEnd(19)}${typeof value === "string" ? value : toJson(value)}`,
      );
      await report(flags, record, ...lines);
    },
  );

  const discard = reporting(
    group,
    "discard [id...]",
    `drop ${kind} events for good`,
    `${name} discard 42 43`,
    `${name} discard --table items`,
  );
  withFilters(discard, kind)
    .option("--all", `every ${kind} event`)
    .action(async (ids: string[], flags: HeldFlags, command: Command) => {
      const filters = filtersOf(flags, ids);
      if (!flags.all && Object.values(filters).every((value) => value === undefined)) {
        throw new UsageError("Say which events to discard: by id, with a filter such as --reason, or --all.");
      }
      const events = await withControl(command, async (control) =>
        (await held()).discardHeld(control, { ...filters, kind }),
      );
      await report(
        flags,
        { events },
        `${plural(events, "event")} to discard.${events > 0 ? ` ${WHEN_CARRIED_OUT}` : ""}`,
      );
    });
}
