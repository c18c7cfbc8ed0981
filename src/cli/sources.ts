import type { Command } from "commander";
import type { Sweep } from "../operations/sweep.js";
import { reporting, withControl } from "./context.js";
import { type Flags, plural, print, printTable, report, toJson, WHEN_CARRIED_OUT } from "./output.js";

const ROWS_SHOWN = 50;

export function addSourcesCommands(program: Command): void {
  const sources = program.command("sources").description("act on a change stream");
  reporting(
    sources,
    "new-generation <source>",
    "accept restarted positions after a failover, and replay",
    "sources new-generation kds",
  ).action(async (source: string, flags: Flags, command: Command) => {
    const started = await withControl(command, async (control) =>
      (await import("../operations/generations.js")).startGeneration(control, source),
    );
    await report(
      flags,
      started,
      ...started.map(
        ({ account, since, events }) =>
          `A new generation${account ? ` of account ${account}` : ""} starts at ${since}, with ${plural(events, "event")} to replay.`,
      ),
      started.length > 0
        ? WHEN_CARRIED_OUT
        : `No event of ${source} is quarantined as position_regressed, so nothing changed.`,
    );
  });

  reporting(
    sources,
    "dismiss-drift <source> <table>",
    "stop reporting a table's schema drift, and leave its rows as they are",
    "sources dismiss-drift kds orders",
  ).action(async (source: string, table: string, flags: Flags, command: Command) => {
    const { dismissDrift } = await import("../operations/drift.js");
    const reports = await withControl(command, (control) => dismissDrift(control, source, table));
    await report(flags, { source, table, reports }, `${plural(reports, "report")} to dismiss. ${WHEN_CARRIED_OUT}`);
  });

  reporting(
    sources,
    "release <source>",
    "drop a postgres source's replication slot and publication, so that its database keeps no more log for it",
    "sources release app",
  ).action(async (source: string, flags: Flags, command: Command) => {
    const { releaseUpstream } = await import("../operations/upstreams.js");
    const released = await withControl(command, (control) => releaseUpstream(control, source));
    const { slot, publication, left_to_owner } = released;
    await report(
      flags,
      { source, ...released },
      slot === null ? "The database has no slot of this source." : `Dropped the slot ${slot}.`,
      publication !== null && `Dropped the publication ${publication}.`,
      left_to_owner !== null && `The publication is another user's. Run as its owner: ${left_to_owner}`,
      slot !== null &&
        `The warehouses stay. If this state has read the source, "tenant-cdc snapshot ${source}" resumes it.`,
    );
  });

  reporting(
    program,
    "snapshot <source> [tables...]",
    "read a postgres source's tables again, and remove the rows that it no longer has",
    "snapshot app",
    "snapshot app orders items",
  ).action(async (source: string, named: string[], flags: Flags, command: Command) => {
    const { requestSnapshot } = await import("../operations/upstreams.js");
    const tables = await withControl(command, (control) => requestSnapshot(control, source, named));
    await report(flags, { source, tables }, `${plural(tables.length, "table")} to read again. ${WHEN_CARRIED_OUT}`);
  });

  reporting(
    program,
    "sweep <source> <table>",
    "show the rows that a table's latest complete snapshot left out, as their deletes were lost",
    "sweep kds orders",
    "sweep kds orders --yes",
  )
    .option("--yes", "remove them; without this, only show them")
    .action(async (source: string, table: string, flags: Flags & { yes?: boolean }, command: Command) => {
      const { sweepTable } = await import("../operations/sweep.js");
      const sweep = await withControl(command, (control) =>
        sweepTable(control, source, table, { remove: flags.yes === true }),
      );
      await (flags.json ? print(toJson(sweep)) : printSweep(sweep));
    });
}

async function printSweep(sweep: Sweep): Promise<void> {
  const { table, snapshots, skipped_accounts, count, rows, removed } = sweep;
  await printTable(rows.slice(0, ROWS_SHOWN), [
    ["ACCOUNT", (one) => one.source_account_id],
    ["KEY", (one) => one.key],
    ["STORE", (one) => one.store_guid],
    ["TENANT", (one) => one.tenant_id],
    ["LAST EVENT", (one) => one.last_event_at],
  ]);
  const taken =
    snapshots.length === 1 && snapshots[0]?.taken_at
      ? `The snapshot of ${snapshots[0].taken_at}`
      : "The latest snapshot";
  await report(
    {},
    sweep,
    count > ROWS_SHOWN && "There are more. Add --json to list them.",
    `${taken} left out ${plural(count, "row")} of ${table}.`,
    skipped_accounts.length > 0 &&
      `Not looked at, for lack of a complete snapshot: account ${skipped_accounts.join(", ")}.`,
    removed && `They are to be removed. Their children stay until you sweep those tables. ${WHEN_CARRIED_OUT}`,
    count > 0 &&
      !removed &&
      "Nothing was changed. If that snapshot had no filter and the source has been read up to now, add --yes to remove them.",
  );
}
