import type { Verification } from "../operations/verify.js";
import type { SourceVerification } from "../operations/verify-source.js";
import { type Column, type Flags, list, print, printable, printTable } from "./output.js";

type Result = Verification | SourceVerification;

const DIFFERENCES_SHOWN = 20;

const COUNTS: readonly Column<Result>[] = [
  ["ROWS", (one) => one.rows],
  ["MISSING", (one) => one.missing],
  ["EXTRA", (one) => one.extra],
  ["DIFFERENT", (one) => one.different],
  ["IN FLIGHT", (one) => one.in_flight],
];
const RESULT: Column<Result> = ["RESULT", (one) => (matches(one) ? "ok" : one.error === null ? "differs" : "error")];

export function matches({ missing, extra, different, error }: Result): boolean {
  return missing + extra + different === 0 && error === null;
}

export async function printVerifications(
  flags: Flags,
  tenants: readonly Verification[],
  sources: readonly SourceVerification[],
): Promise<void> {
  const deleted: Column<Verification> = ["PARENT DELETED", (one) => one.rows_with_deleted_parent];
  await list(flags, tenants, [["TENANT", (one) => one.tenant_id], ...COUNTS, deleted, RESULT], "No tenant is mapped.");
  if (flags.json) return;
  for (const one of tenants) {
    const mend = `Mend its failed rows ("tenant-cdc batches list"), or run "tenant-cdc rebuild ${one.tenant_id}".`;
    await printDifferences(one, one.tenant_id, mend);
  }
  if (sources.length > 0) await print("");
  await printTable(sources, [["SOURCE", (one) => one.source], ...COUNTS, RESULT]);
  for (const one of sources) {
    const skipped = one.skipped_tables.join(", ");
    if (skipped !== "")
      await print(printable(`Not compared, as they have stopped, or a snapshot is under way or due: ${skipped}.`));
    await printDifferences(one, one.source, `Run "tenant-cdc snapshot ${one.source}" with the tables below.`);
  }
}

async function printDifferences(result: Result, name: string, mend: string): Promise<void> {
  if (matches(result)) return;
  await print(`\n${printable(`${name}: ${result.error ?? mend}`)}`);
  for (const { kind, table, key, columns } of result.differences.slice(0, DIFFERENCES_SHOWN)) {
    await print(
      printable(`  ${kind.padEnd(10)}${table} ${key}${columns.length > 0 ? ` (${columns.join(", ")})` : ""}`),
    );
  }
  if (result.differences.length > DIFFERENCES_SHOWN) await print("  There are more. Add --json to list them.");
}
