import { groupBy } from "../base/group-by.js";
import { editLines } from "../lake/edit.js";
import type { LakePath } from "../lake/paths.js";
import type { Retraction } from "../model/delivery.js";
import type { Amendment } from "../model/history.js";
import type { Reconfirm } from "../model/task.js";
import { audit } from "../state/audit.js";
import { readCatalog } from "../state/catalog.js";
import type { Chore, ChoreRecord } from "../state/chores.js";
import { addChore, finishChore, postponeChore, readChores, reviseChore } from "../state/chores.js";
import { addIntent } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { countRetracted, finishRetractions, readRetractions } from "../state/retractions.js";
import { readSource } from "../state/sources.js";
import type { Sql } from "../state/sql.js";
import type { TenantLoad } from "../state/tenant-loads.js";
import { forEachObject, startOfLines } from "./objects.js";
import { type Rewrite, rewriteHistory } from "./rewrite.js";
import type { WholeRetraction } from "./spellings.js";
import type { Stores } from "./stores.js";
import { LOADER } from "./stores.js";
import { VoidLines } from "./void-lines.js";

// A retraction has two halves, with the router's help in between.
//
//   1. Read the tenant's recent lines, and find the void ones. Most often there are none, and that is all.
//   2. If one of those is how the tenant has a row now, the router sends that row again on its present grounds, or withdraws it.
//   3. Once that has loaded, remove the void lines, scrub the warehouse, and count them.
//
// In step 2 a history gets a new entry for the version whose entry is about to go. But a void line that only restated a row, as in
// a rebuild, has an entry only if the history lacked that version. So such a row is restated, and once more after step 3.

type RetractionChore = ChoreRecord & { readonly chore: Extract<Chore, { kind: "retraction" }> };

/** Taken in one pass over the lake. */
const MAX_RETRACTIONS = 200_000;
const ROWS_PER_INTENT = 5000;
/** For the clocks of the source and of our machines, beyond what the router has seen of them. */
const CLOCK_SLACK_MS = 10 * 60_000;

/** Call it after `settleLake`. */
export async function retractLines(stores: Stores, load: TenantLoad, record: RetractionChore): Promise<void> {
  const { state, destinations } = stores;
  const { id, chore, tenant_id: tenant } = record;
  const others = (await readChores(state, tenant)).filter((other) => other.id !== id);
  // Until then, some of the tenant's objects are under its former company.
  if (others.some((other) => other.chore.kind === "relocation")) return;
  const siblings = others.flatMap((other) =>
    other.chore.kind === "retraction" && other.chore.source === chore.source ? { ...other.chore, id: other.id } : [],
  );
  if (chore.found === undefined) {
    // One pass serves for all that wait.
    if (siblings.some((other) => other.id > id && other.through >= chore.through))
      return void (await finishChore(state, id));
  }

  const source = await readSource(state, chore.source);
  // Those that an earlier chore has begun are its own.
  const taken = Math.max(0, ...siblings.map(({ found }) => found?.through ?? 0));
  const range = chore.found ?? { after: taken, through: chore.through };
  const retractions = await readRetractions(state, tenant, range, MAX_RETRACTIONS);
  const through = retractions.at(-1)?.id;
  if (source === undefined || through === undefined) return void (await finishChore(state, id));
  const { accounts } = await readCatalog(state, source);
  const lines = new VoidLines(chore.source, retractions, (account) => accounts.get(account)?.generations ?? []);
  // A void line was made after an event that committed later than the end of its grounds.
  const earliest = retractions.reduce(
    (time, one) => Math.min(time, one.ended === "all" ? 0 : (one.at.time ?? 0)),
    Infinity,
  );
  const from = await startOfLines(
    destinations.lake,
    load.tenant,
    chore.source,
    earliest - source.progress.clockLead - CLOCK_SLACK_MS,
  );
  const whole = retractions.filter((one) => one.ended === "all");
  const finish = async (sql: Sql): Promise<boolean> => {
    if (!(await finishChore(sql, id))) return false;
    await finishRetractions(sql, tenant, { after: range.after, through });
    if (retractions.length === MAX_RETRACTIONS)
      await addChore(sql, tenant, { ...chore, found: undefined, restated: undefined, entries: undefined });
    return true;
  };

  if (chore.found === undefined) {
    const read = async (path: LakePath, object: Buffer): Promise<void> => {
      if (path.endsWith(".jsonl.gz")) await editLines(object, lines.edit);
    };
    await forEachObject(destinations.lake, load.tenant, read, from);
    await state.transaction(async (sql) => {
      // The raw objects may have expired, and left the rows that must go whole in a history or among dead bytes.
      if (lines.count === 0 && whole.length === 0) return void (await finish(sql));
      const { replaced, restated } = lines.unconfirmed;
      if (replaced.length + restated.length > 0) await interruptRouters(sql);
      const found = { after: range.after, through, lines: lines.count };
      if (!(await reviseChore(sql, id, { ...chore, found, restated }))) return;
      await requestReconfirm(sql, source.id, { tenant, rows: replaced }, id);
      await requestReconfirm(sql, source.id, { tenant, rows: restated, restates: "before" }, id);
    });
    return;
  }

  const isLoaded = load.loaded_sequence >= load.last_sequence || record.after_sequence > 0;
  for (const [table, orders] of chore.entries ?? []) lines.entries.set(table, new Set(orders));
  const entries = (): [string, number[]][] => [...lines.entries].map(([table, orders]) => [table, [...orders]]);
  const { source: name } = chore;
  const rewrite: Rewrite = {
    about: { source: name },
    firstEdit: lines.firstEdit(),
    edit: lines.edit,
    from,
    // Once a line is gone, nothing else tells which entry of the history was its.
    beforePut: async () =>
      void (lines.entries.size > 0 && (await reviseChore(state, id, { ...chore, entries: entries() }))),
    amendments: async (destination) => [
      ...entries().map(([table, orders]): Amendment => ({ kind: "entries", source: name, table, orders })),
      ...amendmentsFor(name, [...whole, ...(await lines.spellings.inHistories(destination, name))]),
    ],
    tables: whole.length === retractions.length ? [...new Set(whole.map(({ table }) => table))] : undefined,
  };
  if (!(await rewriteHistory(stores, load, id, rewrite))) return;
  // The warehouse may still have had the rows when it was scrubbed.
  if (!isLoaded) return postponeChore(state, id, load.last_sequence);
  const { lines: count } = chore.found;
  await state.transaction(async (sql) => {
    const { restated = [] } = chore;
    if (restated.length > 0) await interruptRouters(sql);
    if (!(await finish(sql))) return;
    if (restated.length > 0) {
      // As for any refill, the chore has `run --once` go round again, and holds back exports until the rows have loaded.
      const refill = await addChore(sql, tenant, { kind: "rebuild" });
      await requestReconfirm(sql, source.id, { tenant, rows: restated, restates: "after" }, refill);
    }
    await countRetracted(sql, tenant, count);
    const causes = [...new Set(retractions.map(causeOf))];
    const tables = [...new Set(retractions.map(({ table }) => table))];
    await audit(sql, LOADER, "lines retracted", { tenant, source: chore.source, lines: count, causes, tables });
  });
}

async function requestReconfirm(
  sql: Sql,
  sourceId: number,
  { rows, ...rest }: Omit<Reconfirm, "kind">,
  choreId: number,
): Promise<void> {
  for (let at = 0; at < rows.length; at += ROWS_PER_INTENT)
    await addIntent(sql, sourceId, { kind: "reconfirm", ...rest, rows: rows.slice(at, at + ROWS_PER_INTENT) }, choreId);
}

function causeOf(retraction: Retraction): string {
  if (retraction.ended !== "all") return "late event";
  return retraction.erasure === undefined ? "change of rules" : "erasure";
}

function amendmentsFor(source: string, whole: readonly WholeRetraction[]): Amendment[] {
  const groups = groupBy(whole, ({ account, table, through }) => JSON.stringify([account, table, through]));
  return [...groups].map(([name, some]): Amendment => {
    const [account, table, through] = JSON.parse(name);
    const keys = some.flatMap(({ key }) => key ?? []);
    return { kind: "rows", source, account, table, through, keys: keys.length < some.length ? "all" : keys };
  });
}
