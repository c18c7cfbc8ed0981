import { type Command, InvalidArgumentError } from "commander";
import { UsageError } from "../base/errors.js";
import type { SampleOptions, SampleReport } from "../check/sample.js";
import { configOf, positiveInteger, reporting } from "./context.js";
import { type Flags, plural, print, printTable, report, toJson } from "./output.js";

type CheckFlags = Flags & Omit<SampleOptions, "events"> & { readonly events?: string; readonly from?: string };

const SAMPLE_FLAGS = ["source", "account", "mappings", "tenants", "limit"];
const MAX_SAMPLE = 1_000_000;
const CAUSES_SHOWN = 20;

export function addCheckCommand(program: Command): void {
  reporting(
    program,
    "check",
    "test the configuration and every connection, or show how a sample would route; writes nothing",
    "check",
    "check --from postgres://reader@db.example.com/app",
    "check --events sample.jsonl",
    "check --events sample.jsonl --mappings mappings.csv --tenants tenants.csv",
  )
    .option("--timeout <seconds>", "how long each connection gets", positiveInteger, 30)
    .option("--from <url>", "also test that this source database logs each table's key")
    .option("--events <file>", "route this file, or folder, of events in memory instead")
    .option("--source <name>", "with --events: whose events they are, if there are several sources")
    .option("--account <account>", "with --events: their account, if the source reads it from an attribute")
    .option("--mappings <file>", "with --events: as if this CSV had been imported")
    .option("--tenants <file>", "with --events: as if this CSV had been imported")
    .option("--limit <events>", "with --events: how many to read", sampleSize, 100_000)
    .action(async (flags: CheckFlags, command: Command): Promise<void> => {
      // A connection that missed its deadline must not keep the process alive.
      const leave = (): void => void setTimeout(() => process.stdout.write("", () => process.exit()), 500).unref();
      await check(flags, command).finally(leave);
    });
}

function sampleSize(text: string): number {
  if (positiveInteger(text) > MAX_SAMPLE) throw new InvalidArgumentError(`Expected at most ${MAX_SAMPLE}.`);
  return Number(text);
}

async function check({ events, from, ...flags }: CheckFlags, command: Command): Promise<void> {
  const stray = SAMPLE_FLAGS.find((name) => command.getOptionValueSource(name) === "cli");
  if (events === undefined && stray !== undefined) throw new UsageError(`--${stray} needs --events FILE.`);
  if (events !== undefined && from !== undefined)
    throw new UsageError("--from does not go with --events. Run each alone.");
  const config = await configOf(command);
  if (events !== undefined) {
    const sample = await (await import("../check/sample.js")).routeSample(config, { ...flags, events });
    return flags.json ? print(toJson(sample)) : printSample(sample);
  }
  const result = await (await import("../check/check.js")).checkConnections(config, flags.timeout, from);
  const width = Math.max(...result.checks.map(({ name }) => name.length));
  const failed = result.checks.filter(({ ok }) => !ok).length;
  if (failed > 0) process.exitCode = 1;
  await report(
    flags,
    result,
    ...result.checks.flatMap(({ name, ok, detail }) =>
      detail
        .split("\n")
        .map((line, at) => `${(at > 0 ? "" : `${ok ? "ok  " : "FAIL"}  ${name}`).padEnd(width + 8)}${line}`),
    ),
    "",
    failed > 0 ? `${plural(failed, "check")} failed.` : "All checks passed.",
  );
}

async function printSample(sample: SampleReport): Promise<void> {
  const { source, active_mappings, truncated, events, tenants, held, warnings } = sample;
  await printTable(
    [events],
    Object.entries(events).map(([name, count]) => [name.toUpperCase(), () => count]),
  );
  if (tenants.length > 0) await print("");
  await printTable(tenants, [
    ["TENANT", (one) => one.tenant_id],
    ["COMPANY", (one) => one.company_id],
    ["STATE", (one) => (one.blocked_reason ? `blocked (${one.blocked_reason})` : "ok")],
    [
      "ROWS",
      ({ rows }) =>
        Object.entries(rows)
          .map(([table, count]) => `${table} ${count}`)
          .join(", ") || "none",
    ],
  ]);
  const causes = held.slice(0, CAUSES_SHOWN).map(({ events, reason, detail, source_account_id, first }) => {
    const where = [
      source_account_id && `account ${source_account_id}`,
      first && `first at ${first.file}:${first.line}`,
    ];
    return `  ${plural(events, "event")}, ${reason}: ${detail} (${where.filter(Boolean).join(", ")})`;
  });
  await report(
    {},
    sample,
    ...(causes.length > 0 ? ["", "Held, by root cause:", ...causes] : []),
    held.length > CAUSES_SHOWN && "  There are more causes. --json lists the largest 200.",
    "",
    ...warnings.map((warning) => `Warning: ${warning}.`),
    truncated && `Only the first ${plural(events.received, "event")} fit the sample. See --limit.`,
    active_mappings === 0 && `Source ${source} has no active mapping. Try some with --mappings FILE.`,
    `Routed as source ${source} with ${plural(active_mappings, "active mapping")}. Nothing was written.`,
    "Rows already in the state were not considered, so a row whose parent is not in the sample shows as parked.",
  );
}
