import { UsageError } from "../base/errors.js";
import { groupBy } from "../base/group-by.js";
import { possibleHoldersOf } from "../ownership/erase-values.js";
import { tenantsEverOf } from "../ownership/grounds.js";
import type { Row } from "../ownership/row.js";
import type { Registries } from "../registry/directory.js";
import { digest, isErasedKey } from "../rows/keys.js";
import type { Scope } from "../rows/scope.js";
import { audit, readAudit } from "../state/audit.js";
import { countUnattributed } from "../state/held.js";
import { addIntent } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { type DatabaseName, readFormerDatabases, readRegistries } from "../state/registries.js";
import { addRowErasure, ROWS_ERASED, readRowErasures, tenantsToErase } from "../state/row-erasures.js";
import { childrenAfter, childrenOf } from "../state/rows.js";
import { readSources } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import { loosestSpelling } from "../values/key-value.js";
import { type Control, selectSources } from "./control.js";
import { findTyped, keyColumnsOf, scopesNamed } from "./row-key.js";
import { readStatus } from "./status.js";
import { SourceReader } from "./view.js";

const MAX_ERASED_KEYS = 100_000;
const PAGE_ROWS = 2000;
const KEYS_SHOWN = 10;

/** A table of one source and account. */
interface TablePart {
  readonly reader: SourceReader;
  readonly scope: Scope;
}

export interface RowSelection {
  readonly table: string;
  readonly keys: readonly string[];
  readonly descendants: boolean;
  readonly source?: string;
  readonly account?: string;
}

/** What an erasure covers. It has counts and names, and no key. */
export interface RowErasureSummary {
  readonly table: string;
  readonly keys: number;
  /** Keys of which the state knows no row, which may have expired under `retain`. They are looked for in every tenant of their account. */
  readonly not_found: number;
  /** The rows, descendants included. The source still has those that are not `deleted`, and their present values stay. */
  readonly tables: readonly { readonly table: string; readonly rows: number; readonly deleted: number }[];
  /** Those that have, or may have had, one of the rows. */
  readonly tenants: readonly string[];
  /** Databases that those tenants have left. Nothing is loaded there any more, and nothing is erased. */
  readonly former_databases: readonly DatabaseName[];
  /** Held events that name no row. They stay, and may hold such values. */
  readonly undecided_events: number;
}

export interface RowErasurePlan {
  readonly summary: RowErasureSummary;
  readonly descendants: boolean;
  readonly rows: readonly { readonly sourceId: number; readonly account: string; readonly key: string }[];
}

/** What erasing some rows would cover. Changes nothing. */
export async function planRowErasure({ config, state }: Control, selection: RowSelection): Promise<RowErasurePlan> {
  const { table, descendants } = selection;
  const columns = keyColumnsOf(config, table);
  const keys = [...new Set(selection.keys)];
  if (keys.length > MAX_ERASED_KEYS)
    throw new UsageError(`That is more than ${MAX_ERASED_KEYS} keys. Split them over several commands.`);
  const registries = await readRegistries(state);
  const survey = new Survey(state, registries, descendants);
  const places: TablePart[] = [];
  for (const source of await selectSources(state, config, selection.source)) {
    const reader = await SourceReader.open(state, source, registries.directory);
    for (const scope of scopesNamed(reader, table, selection.account)) places.push({ reader, scope });
  }
  if (places.length === 0) {
    const within = selection.account === undefined ? "" : ` in account ${selection.account}`;
    throw new UsageError(
      `No event of ${table}${within} has been routed, so there is nothing to erase. "tenant-cdc explain" finds a row.`,
    );
  }

  const found = new Map<string, RowErasurePlan["rows"][number]>();
  for (const { reader, scope } of places) {
    for (let at = 0; at < keys.length; ) {
      const [view, fetcher] = reader.view();
      const page = keys.slice(at, at + PAGE_ROWS);
      const count = await fetcher.leading(page.length, (size) =>
        fetcher.byKey((want) => {
          for (const key of page.slice(0, size)) want(scope, key);
        }),
      );
      const rows = page.slice(0, count).flatMap((key) => {
        const row = findTyped(view, scope, key, columns);
        if (row === undefined) return [];
        // The same key is another row in each source and account, and so another person's.
        if (found.has(key))
          throw new UsageError(
            `A key of ${table} is in more than one source or account. Say which with --source or --account.`,
          );
        found.set(key, {
          sourceId: reader.catalog.sourceId,
          account: scope.account.name,
          key: isErasedKey(row.key) ? key : row.key,
        });
        return row;
      });
      await survey.add(reader, rows);
      at += count;
    }
  }

  const unknown = keys.filter((key) => !found.has(key));
  const rows = [...found.values()];
  if (unknown.length > 0) {
    const place = placeOfExpired(places, table, unknown);
    const { catalog } = place.reader;
    const account = place.scope.account.name;
    for (const key of unknown) rows.push({ sourceId: catalog.sourceId, account, key });
    for (const tenant of tenantsEverOf({ directory: registries.directory, registries, catalog }, account))
      survey.tenants.add(tenant);
  }
  const tenants = [...survey.tenants].filter((tenant) => registries.tenants.has(tenant)).sort();
  const former_databases: DatabaseName[] = [];
  for (const tenant of tenants) former_databases.push(...(await readFormerDatabases(state, tenant)));
  const summary = {
    table,
    keys: keys.length,
    not_found: unknown.length,
    tables: [...survey.tables].map(([table, counts]) => ({ table, ...counts })),
    tenants,
    former_databases,
    undecided_events: await countUnattributed(state, [table, ...survey.tables.keys()]),
  };
  return { summary, descendants, rows };
}

/** A key that the state does not know is a slip, unless its record may have expired. A receipt for it would claim too much. */
function placeOfExpired(places: readonly TablePart[], table: string, keys: readonly string[]): TablePart {
  const [place, other] = places.filter(({ scope }) => scope.facts.horizon !== null);
  if (place !== undefined && other === undefined) return place;
  const more = keys.length > KEYS_SHOWN ? `, or ${keys.length - KEYS_SHOWN} others` : "";
  const next =
    place === undefined
      ? "Correct or remove each such key"
      : "If its record has expired, say whose it was with --source and --account";
  throw new UsageError(
    `The state has no row of ${table} with the key ${keys.slice(0, KEYS_SHOWN).join(", or ")}${more}. ${next}.`,
  );
}

/** Counts rows and their tenants, with all that is beneath them if that is asked for. */
class Survey {
  readonly tables: Map<string, { rows: number; deleted: number }> = new Map();
  readonly tenants: Set<string> = new Set();

  constructor(
    private readonly sql: Sql,
    private readonly registries: Registries,
    private readonly descends: boolean,
  ) {}

  async add(reader: SourceReader, rows: readonly Row[]): Promise<void> {
    const { sql, registries } = this;
    const known = { directory: registries.directory, registries, catalog: reader.catalog };
    for (const row of rows.filter(({ content }) => content.state !== "former")) {
      const counts = this.tables.get(row.table) ?? { rows: 0, deleted: 0 };
      this.tables.set(row.table, {
        rows: counts.rows + 1,
        deleted: counts.deleted + Number(!row.exists),
      });
      for (const tenant of possibleHoldersOf(known, row)) this.tenants.add(tenant);
    }
    const parents = this.descends
      ? rows.flatMap(({ id, table, past }) => (reader.rules.parents.has(table) ? [id, ...(past?.formers ?? [])] : []))
      : [];
    if (parents.length === 0) return;
    const pages = reader.pages(async (last) => {
      const rest = last === undefined ? [] : await childrenAfter(sql, last.parentId ?? 0, last.id, PAGE_ROWS);
      return rest.length > 0
        ? rest
        : childrenOf(
            sql,
            parents.filter((id) => id > (last?.parentId ?? 0)),
            PAGE_ROWS,
          );
    });
    for await (const children of pages) await this.add(reader, children);
  }
}

/** From this commit on, the erasure is finished by any run. Gives its id, or that of the same erasure if one is under way. */
export function startRowErasure(
  { state, actor }: Control,
  { summary, descendants, rows }: RowErasurePlan,
): Promise<number> {
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    const { table } = summary;
    const asked = digest(
      JSON.stringify([
        table,
        descendants,
        rows.map(({ sourceId, account, key }) => [sourceId, account, loosestSpelling(key)]),
      ]),
    );
    const unfinished = (await readRowErasures(sql)).find(({ request }) => request.asked === asked);
    if (unfinished !== undefined) return unfinished.id;
    const erasure = await addRowErasure(sql, { actor, asked, ...summary });
    for (const [sourceId, own] of groupBy(rows, ({ sourceId }) => `${sourceId}`)) {
      const named = own.map(({ account, key }): [string, string] => [account, key]);
      await addIntent(sql, Number(sourceId), { kind: "erase_rows", erasure, table, rows: named, descendants });
    }
    await audit(sql, actor, "rows erase", { erasure, table, keys: summary.keys, descendants });
    return erasure;
  });
}

export interface RowReceipt extends RowErasureSummary {
  readonly receipt: number;
  readonly erased_at: string;
  readonly erased_by: string;
}

/** The receipt, or else what keeps the erasure from ending, if anything does. */
export async function readRowErasure(
  { state }: Control,
  erasure: number,
): Promise<{ readonly receipt: RowReceipt } | { readonly obstacle: string | null }> {
  if ((await readRowErasures(state)).some(({ id }) => id === erasure)) {
    const waiting = new Set(await tenantsToErase(state, erasure));
    const tenant = (await readStatus({ state })).tenants.find(
      ({ tenant_id, blocked_reason, pending_batches }) =>
        waiting.has(tenant_id) && (blocked_reason === "failing" || (blocked_reason !== null && pending_batches > 0)),
    );
    const source = waiting.size === 0 ? (await readSources(state)).find(({ error }) => error !== null) : undefined;
    return {
      obstacle: tenant
        ? `Tenant ${tenant.tenant_id} is blocked. ${tenant.error}`
        : source
          ? `Source ${source.name} fails: ${source.error}`
          : null,
    };
  }
  for await (const { id, at, actor, detail } of readAudit(state, [ROWS_ERASED])) {
    const { erasure: own, ...summary } = detail;
    if (own === erasure)
      return {
        receipt: { ...(summary as unknown as RowErasureSummary), receipt: id, erased_at: at, erased_by: actor },
      };
  }
  throw new UsageError("The rows were erased, but the receipt is no longer in the audit log.");
}
