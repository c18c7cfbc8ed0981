import { UsageError } from "../base/errors.js";
import type { Drift } from "../rows/table-facts.js";
import { audit } from "../state/audit.js";
import { readDrift } from "../state/catalog.js";
import { addIntent } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { rulesOf } from "../state/setup.js";
import { type SourceRecord, sourceIdOf } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { type Control, isoTime, selectSources, shellWord } from "./control.js";

/** One change to one table's columns, in any number of accounts. */
export interface DriftStatus {
  readonly source: string;
  readonly table: string;
  readonly kind: Drift["kind"];
  readonly column: string | null;
  readonly since: string | null;
  readonly detail: string;
  readonly fix: string;
}

const DETAILS: Readonly<Record<Drift["kind"], string>> = {
  added: "was added, and may have a default that the earlier rows lack",
  renamed: "came as another column went, as in a rename, and the earlier rows lack it",
  added_again: "seems to have been dropped and added again, and the earlier rows lack its new values",
  untyped:
    "has neither a schema wrapper nor columns, so its decimals, dates and bytes are loaded as Debezium encodes them",
};

function fixFor(source: string, table: string, kind: Drift["kind"]): string {
  const dismiss = `run "tenant-cdc sources dismiss-drift ${source} ${shellWord(table)}"`;
  return kind === "untyped"
    ? `Declare its columns and run "tenant-cdc rebuild TENANT", or turn the wrapper on and snapshot it. If it has no such types, ${dismiss}.`
    : `Snapshot ${table}. If the rows are right as they are, ${dismiss}.`;
}

export async function readDriftStatus(sql: Sql, sources: readonly SourceRecord[]): Promise<DriftStatus[]> {
  const found = new Map<string, DriftStatus>();
  const configured = new Map(sources.map((source) => [source.id, rulesOf(source.setup).tables]));
  for (const { scopeId, table, drift } of await readDrift(sql)) {
    const source = sources[sourceIdOf(scopeId)]?.name ?? "";
    const settings = configured.get(sourceIdOf(scopeId))?.get(table);
    for (const { kind, column, seenAt } of drift) {
      const name = JSON.stringify([source, table, kind, column]);
      if (settings === undefined || (kind === "untyped" && settings.columns.size > 0) || found.has(name)) continue;
      const detail = `${column === null ? `table ${table}` : `column ${column} of ${table}`} ${DETAILS[kind]}`;
      found.set(name, {
        source,
        table,
        kind,
        column,
        since: isoTime(seenAt),
        detail,
        fix: fixFor(source, table, kind),
      });
    }
  }
  return [...found.values()];
}

/** Takes a table's drift off the reports, and gives how many there were. Its rows stay as they are. */
export function dismissDrift({ config, state, actor }: Control, source: string, table: string): Promise<number> {
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    const [record] = await selectSources(sql, config, source);
    const all = await readDriftStatus(sql, await selectSources(sql, config, undefined));
    const own = all.filter((one) => one.source === source && one.table === table);
    if (record === undefined || own.length === 0) {
      throw new UsageError(`No drift is reported for ${table} of ${source}. "tenant-cdc status" lists it.`);
    }
    await addIntent(sql, record.id, { kind: "dismiss_drift", table });
    await audit(sql, actor, "sources dismiss-drift", { source, table, columns: own.map(({ column }) => column) });
    return own.length;
  });
}
