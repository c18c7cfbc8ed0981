import { UsageError } from "../base/errors.js";
import type { Stamp } from "../model/version.js";
import { isLeftOut } from "../router/snapshots.js";
import type { Scope } from "../rows/scope.js";
import { audit } from "../state/audit.js";
import { readHeld } from "../state/held.js";
import { addIntent } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { readRegistries } from "../state/registries.js";
import { rowsOfScope } from "../state/rows.js";
import type { SourceRecord } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { type Control, isoTime, selectSources, shellWord } from "./control.js";
import { findUpstream } from "./upstreams.js";
import { SourceReader } from "./view.js";

const PAGE_SIZE = 5000;
const MAX_LISTED = 100_000;

export interface SweptRow {
  readonly source_account_id: string | null;
  readonly key: string;
  readonly store_guid: string | null;
  readonly tenant_id: string | null;
  readonly last_event_at: string | null;
}

export interface Sweep {
  readonly source: string;
  readonly table: string;
  readonly snapshots: readonly { readonly source_account_id: string | null; readonly taken_at: string | null }[];
  /** Accounts that have the table and no complete snapshot of it. Their rows stay. */
  readonly skipped_accounts: readonly string[];
  readonly count: number;
  /** At most `MAX_LISTED`. */
  readonly rows: readonly SweptRow[];
  readonly removed: boolean;
}

/** Finds the rows that a table's latest complete snapshot left out, and has them deleted if asked to. */
export async function sweepTable(
  control: Control,
  source: string,
  table: string,
  { remove }: { readonly remove: boolean },
): Promise<Sweep> {
  const { config, state, actor } = control;
  if (!config.tables.has(table)) {
    throw new UsageError(`"${table}" is not under tables. Use one of: ${[...config.tables.keys()].join(", ")}.`);
  }
  if (findUpstream(config, source) !== undefined) {
    throw new UsageError(
      `Source ${source} removes such rows by itself. Run "tenant-cdc snapshot ${source} ${shellWord(table)}".`,
    );
  }
  const [record] = await selectSources(state, config, source);
  const reader = record && (await SourceReader.open(state, record, (await readRegistries(state)).directory));
  const scopes = [...(reader?.catalog.scopes.values() ?? [])].filter((scope) => scope.table === table);
  const snapshots = scopes.flatMap((scope) =>
    scope.facts.completeSnapshot ? { scope, ...scope.facts.completeSnapshot } : [],
  );
  if (record === undefined || reader === undefined || snapshots.length === 0) {
    throw new UsageError(
      `No complete snapshot of ${table} has been routed. Take a blocking one with no filter, and let "tenant-cdc run" ` +
        "read it. An incremental snapshot does not show where it ends, and that of an empty table sends nothing.",
    );
  }
  let count = 0;
  const rows: SweptRow[] = [];
  for (const { scope, start } of snapshots) {
    await refuseUnreadRows(state, record, scope, start);
    for await (const row of leftOut(state, reader, scope, start)) if (count++ < MAX_LISTED) rows.push(row);
  }
  if (remove && count > 0) {
    await state.transaction(async (sql) => {
      await interruptRouters(sql);
      for (const { scope, start } of snapshots)
        await addIntent(sql, record.id, { kind: "sweep", scope: scope.id, start });
      await audit(sql, actor, "sweep", { source, table, rows: count });
    });
  }
  return {
    source,
    table,
    snapshots: snapshots.map(({ scope, start }) => ({
      source_account_id: scope.account.name || null,
      taken_at: isoTime(start.time),
    })),
    skipped_accounts: scopes.flatMap(({ facts, account }) => (facts.completeSnapshot ? [] : account.name)),
    count,
    rows,
    removed: remove && count > 0,
  };
}

/** A message whose row could not be told may be the snapshot's row for one that would be swept. */
async function refuseUnreadRows(
  sql: Sql,
  { id }: SourceRecord,
  { account, table }: Scope,
  start: Stamp,
): Promise<void> {
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page = await readHeld(
      sql,
      { sourceId: id, parked: false, unfolded: true, reasons: ["invalid_message", "missing_account_mapping"] },
      after,
      500,
    );
    const unread = page.find(
      (held) =>
        held.arrival >= start.arrival &&
        held.rowId === null &&
        (held.table ?? table) === table &&
        (held.account ?? account.name) === account.name,
    );
    if (unread !== undefined) {
      throw new UsageError(
        `Event ${unread.id} came since the snapshot began and could not be read, so it may be a row of ${table}. ` +
          `See "tenant-cdc quarantine show ${unread.id}". Discard it if it is not, or take another snapshot.`,
      );
    }
    after = page.at(-1)?.id;
  }
}

async function* leftOut(sql: Sql, reader: SourceReader, scope: Scope, start: Stamp): AsyncGenerator<SweptRow> {
  for await (const rows of reader.pages((last) =>
    rowsOfScope(sql, scope.id, [last?.storeId ?? 0, last?.id ?? 0], PAGE_SIZE),
  )) {
    for (const { key, store, tenant, latest } of rows.filter((row) => isLeftOut(row, start))) {
      yield {
        source_account_id: scope.account.name || null,
        key,
        store_guid: store,
        tenant_id: tenant,
        last_event_at: isoTime(latest),
      };
    }
  }
}
