import type { Command } from "commander";
import type { HeldGroup, SourceStatus, Status } from "../operations/status.js";
import type { UpstreamStatus } from "../operations/upstreams.js";
import type { RegistryReport } from "../state/registry-report.js";
import { reporting, withControl } from "./context.js";
import { age, type Flags, plural, print, printable, printTable, toJson } from "./output.js";

const GROUPS_SHOWN = 20;

export function addStatusCommand(program: Command): void {
  reporting(
    program,
    "status",
    "show counts, lag, tenants, and held events by root cause",
    "status",
    "status --json",
  ).action(async (flags: Flags, command: Command) => {
    const [{ readStatus }, { readUpstreams }] = await Promise.all([
      import("../operations/status.js"),
      import("../operations/upstreams.js"),
    ]);
    const [status, upstreams] = await withControl(command, (control) =>
      Promise.all([readStatus(control), readUpstreams(control)]),
    );
    await (flags.json ? print(toJson({ ...status, upstreams })) : printStatus(status, upstreams));
  });
}

async function printStatus(status: Status, upstreams: readonly UpstreamStatus[]): Promise<void> {
  const { events, sources, tenants, unfinished, held } = status;
  await printTable(
    [events],
    Object.keys(events).map((name) => [name.toUpperCase(), (counts) => counts[name as keyof typeof events]]),
  );
  const oldest = (what: string, seconds: number | null): string =>
    seconds === null ? `no ${what}` : `oldest ${what} ${age(seconds)}`;
  await print(
    `\nLag ${age(status.lag_seconds)}, ${oldest("held event", status.oldest_held_seconds)}, ` +
      `${oldest("pending batch", status.oldest_pending_batch_seconds)}\n`,
  );
  if (status.retracted > 0) {
    await print(`${plural(status.retracted, "line")} retracted from tenants' lakes. "tenant-cdc audit" says why.\n`);
  }
  const shown = await printTable(sources, [
    ["SOURCE", (one) => one.source],
    ["RECEIVED", (one) => one.events.received],
    ["LAST EVENT", (one) => one.last_event_at],
    ["ROUTER", (one) => one.router ?? "not running"],
    ["NOTE", noteOn],
  ]);
  await print(shown > 0 ? "" : 'Nothing has run yet. Start with "tenant-cdc run".\n');
  for (const upstream of upstreams) await printUpstream(upstream);
  await printTable(tenants, [
    ["TENANT", (one) => one.tenant_id],
    ["COMPANY", (one) => one.company_id],
    ["STATE", (one) => (one.blocked_reason ? `blocked (${one.paused ? "paused" : one.blocked_reason})` : "ok")],
    ["PENDING BATCHES", (one) => one.pending_batches],
    ["LAG", (one) => age(one.lag_seconds)],
    ["FAILED ROWS", (one) => one.failed_rows],
  ]);
  if (tenants.length === 0) await print('No tenants. Add some with "tenant-cdc tenants import FILE".');
  for (const { tenant_id, error } of tenants) if (error !== null) await print(printable(`  ${tenant_id}: ${error}`));
  for (const { tenant_id, lake_error } of tenants) {
    if (lake_error !== null)
      await print(printable(`  ${tenant_id}: its batches are not reaching the lake. ${lake_error}`));
  }
  if (tenants.some(({ failed_rows }) => failed_rows > 0))
    await print('  "tenant-cdc batches list" shows why rows failed.');
  if (unfinished.length + status.row_erasures.length > 0) await print("\nNot finished yet:");
  for (const { table, keys } of status.row_erasures)
    await print(printable(`  rows erase, of ${plural(keys, "key")} of ${table}`));
  for (const { kind, tenant_id, store_guid, error } of unfinished) {
    const what = store_guid === null ? tenant_id : `store ${store_guid} from ${tenant_id}`;
    await print(printable(`  ${kind} ${what}${kind === "erase" && error !== null ? `: ${error}` : ""}`));
  }
  if (status.registry !== null) await printRegistry(status.registry);
  await printHeldGroups(held);
  await printDrift(status.drift);
  await printColumns(status.columns);
}

function noteOn({ error, changing_rules, has_tasks }: SourceStatus): string {
  if (error !== null) return error.replaceAll("\n", " ");
  if (changing_rules) return "has a change of rules to carry out";
  return has_tasks ? "has changes to carry out" : "";
}

async function printUpstream({ source, held_log_bytes, error, tables }: UpstreamStatus): Promise<void> {
  if (error !== null) await print(printable(`The database of ${source} does not say how much log it keeps. ${error}`));
  else if (held_log_bytes === null) await print(`The database of ${source} keeps no log for it.`);
  else
    await print(
      `The database of ${source} keeps ${Math.ceil(held_log_bytes / 1e6).toLocaleString("en-US")} MB of log for it.`,
    );
  const unread = tables.filter(({ state }) => state !== "streaming");
  if (tables.length > 0) await print(`${tables.length - unread.length} of its ${plural(tables.length, "table")} read.`);
  await printTable(unread, [
    ["TABLE", (one) => one.table],
    ["STATE", (one) => one.state],
    ["ROWS READ", (one) => one.rows],
    ["OF ABOUT", (one) => one.estimated_rows || null],
  ]);
  for (const { table, problem } of unread) if (problem !== null) await print(printable(`  ${table}: ${problem}`));
  await print("");
}

async function printRegistry(report: RegistryReport): Promise<void> {
  if (report.error !== null)
    await print(`\nThe registry queries fail, so no customer is added:\n  ${printable(report.error)}`);
  for (const [outcome, heading] of [
    ["refused", "Rows of the registry queries that are refused"],
    ["overruled", "Rows of the registry queries that a command overrules"],
  ] as const) {
    const rows = report.rows.filter((one) => one.outcome === outcome).slice(0, GROUPS_SHOWN);
    if (rows.length > 0) await print(`\n${heading}:`);
    for (const { row, reason } of rows) await print(`  ${printable(row)}\n    ${printable(reason)}`);
    const more = report[outcome] - rows.length;
    if (more > 0)
      await print(`  And ${more.toLocaleString("en-US")} more. "tenant-cdc status --json" lists up to 100.`);
  }
}

async function printDrift(drift: Status["drift"]): Promise<void> {
  if (drift.length > 0) await print("\nSchema drift:");
  for (const { source, detail, fix } of drift.slice(0, GROUPS_SHOWN)) {
    await print(`  ${printable(`${detail} (${source})`)}\n    ${printable(fix)}`);
  }
  if (drift.length > GROUPS_SHOWN) await print('  There is more. "tenant-cdc status --json" lists it all.');
}

async function printColumns(tables: Status["columns"]): Promise<void> {
  const withheld = tables.filter((one) => one.withheld.length > 0);
  const unknown = tables.flatMap(({ table, unknown }) => unknown.map((one) => ({ table, ...one })));
  if (withheld.length > 0) await print("\nWithheld from tenants, and not named in the configuration:");
  for (const { table, withheld: columns } of withheld) await print(printable(`  ${table}: ${columns.join(", ")}`));
  if (withheld.length > 0)
    await print('  To decide, put each under include, allow, hash or exclude, and run "tenant-cdc config plan".');
  if (unknown.length > 0) await print("\nNamed in a column policy, and in no event:");
  for (const { table, list, column } of unknown) await print(printable(`  tables.${table}.${list}: ${column}`));
  if (unknown.length > 0)
    await print("  Check the spelling. If exclude or hash misspells a column, it is being delivered as it is.");
}

async function printHeldGroups(held: readonly HeldGroup[]): Promise<void> {
  if (held.length > 0) await print("\nHeld, by root cause:");
  for (const { events, reason, detail, source, source_account_id, fix } of held.slice(0, GROUPS_SHOWN)) {
    const where = source_account_id === null ? source : `${source}, account ${source_account_id}`;
    await print(`  ${printable(`${plural(events, "event")}, ${reason}: ${detail} (${where})`)}\n    ${printable(fix)}`);
  }
  if (held.length > GROUPS_SHOWN)
    await print('  There are more causes. "tenant-cdc status --json" lists the largest 200.');
}
