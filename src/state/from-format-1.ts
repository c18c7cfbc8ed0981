import type { ParentRule } from "../config/tables.js";
import { homeOf } from "../decode/table-names.js";
import { BY_PARENT, NO_LINK } from "../model/link.js";
import type { Problem } from "../model/problem.js";
import type { Visit } from "../model/task.js";
import type { Stamp } from "../model/version.js";
import { compareVersions, type Generation, type Version } from "../model/version.js";
import type { Progress } from "../rows/catalog.js";
import type { Doubts } from "../rows/content.js";
import { hashIn, isErasedKey } from "../rows/keys.js";
import type { LastDelete } from "../rows/scope.js";
import type { TableFacts } from "../rows/table-facts.js";
import { hashKey } from "../values/key-value.js";
import { allowDeliveredCredentials } from "./format-1-credentials.js";
import type { Extra, Newest } from "./row-record.js";
import { LINKS, NO_EVENT, STANDING } from "./row-record.js";
import type { Definition, Setup } from "./setup.js";
import { sourceIdOf } from "./sources.js";
import { one, replacing, type Sql, type Value } from "./sql.js";

const PAGE_SIZE = 20_000;
const HELD_PAGE_SIZE = 500;

/** Brings the records of a format 1 state to format 2. */
export async function convertFormat1(sql: Sql): Promise<void> {
  // A router of the old release must not commit a window that it began before this.
  await sql.run("update sources set turn = turn + 1");
  await convertCauses(sql);
  await convertHeld(sql);
  await convertSources(sql);
  for (const [id, times] of await sql.tuples<[number, string]>("select id, generations from accounts")) {
    const generations = JSON.parse(times).map((since: number): Generation => ({ since }));
    await sql.run("update accounts set generations = ? where id = ?", [JSON.stringify(generations), id]);
  }

  const scopes = await sql.tuples<[number, string, string, string | null, string]>(
    "select s.id, s.schemas, s.floor, a.sample, a.generations from scopes s join accounts a on a.id = s.account_id",
  );
  const surveys = new Map(
    scopes.map(([id, , floor, , generations]) => [id, new Survey(JSON.parse(generations), JSON.parse(floor))]),
  );
  await convertRows(sql, surveys);
  await convertLastDeletes(sql);
  await allowDeliveredCredentials(sql);
  for (const [id, schemaList, , sample] of scopes) {
    const top = surveys.get(id)?.top;
    const schemas: string[] = JSON.parse(schemaList);
    const at = { rank: null, time: null, ...top, arrival: 0 };
    const facts = {
      // Only the account's first event was kept. Events of any other database are held from now on.
      database: schemas.length > 0 ? homeOf(JSON.parse(sample ?? "{}")).database : null,
      schema: schemas.at(-1) ?? null,
      handovers: schemas.slice(0, -1).map((from) => ({ from, at, confirmed: true })),
      ...(await surveys.get(id)?.columns(sql)),
    };
    const timeline = top === undefined || top.time === null ? [] : [[top.rank, top.time]];
    await sql.run("update scopes set facts = ?, timeline = ? where id = ?", [
      JSON.stringify(facts),
      JSON.stringify(timeline),
      id,
    ]);
  }
}

async function convertSources(sql: Sql): Promise<void> {
  const causes = await sql.tuples<[number]>(
    "select id from causes where events > 0 and reason <> 'unsettled' order by id",
  );
  const failing = await sql.tuples<[string]>("select tenant_id from tenant_loads where failed_rows > 0");
  for (const [id, progressText, setupText] of await sql.tuples<[number, string, string]>(
    "select id, progress, setup from sources",
  )) {
    const old = JSON.parse(progressText);
    const agenda = old.agenda.map(({ effect, ...task }: { effect?: Visit }) => ({ ...task, visit: effect }));
    // Trying each held row again gives it a cause with a code, in place of the words.
    for (const [cause] of causes) if (sourceIdOf(cause) === id) agenda.push({ kind: "cause", cause, after: 0 });
    // Their loads fail again, which lists them in the warehouse too.
    for (const [tenant] of failing) agenda.push({ kind: "resend_failed", tenant, after: "" });
    // One counter numbered both records and messages.
    const progress: Progress = {
      ...old,
      agenda,
      nextArrival: old.nextId,
      clockLead: 0,
      lastRetraction: 0,
      retractFrom: [],
      lastOrder: 0,
      holdersKnownFrom: old.nextId,
      expiry: null,
    };
    const { tables, former, ...rest } = JSON.parse(setupText);
    const setup: Setup = { ...rest, tables: tables.map(convertDefinition), former: former.map(convertDefinition) };
    await sql.run("update sources set progress = ?, setup = ? where id = ?", [
      JSON.stringify(progress),
      JSON.stringify(setup),
      id,
    ]);
  }
}

function convertDefinition({
  parent,
  ...rest
}: Pick<Definition, "name" | "key" | "numbers"> & { parent?: ParentRule }): Definition {
  return {
    ...rest,
    ignoreCase: false,
    parents: parent ? [parent] : [],
    isClaimed: false,
    claims: [],
    columns: [],
    policy: {},
    history: false,
  };
}

function problemFrom(reason: string, words: string): Problem {
  if (reason === "unsettled") return { code: "unsettled" };
  return reason === "position_regressed" ? { code: "regressed" } : { code: "recorded", words };
}

async function convertCauses(sql: Sql): Promise<void> {
  for (const [id, reason, words] of await sql.tuples<[number, string, string]>(
    "select id, reason, problem from causes",
  )) {
    await sql.run("update causes set problem = ? where id = ?", [JSON.stringify(problemFrom(reason, words)), id]);
  }
}

async function convertHeld(sql: Sql): Promise<void> {
  const text = "select id, reason, why, about from held_events where id > ? order by id limit ?";
  const table = { name: "held_events", columns: ["id", "parked", "reason", "why", "received_at", "about", "body"] };
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: [number, string, string, string][] = await sql.tuples(text, [after, HELD_PAGE_SIZE]);
    const converted = page.map(([id, reason, oldWhy, oldAbout]): Value[] => {
      const [parentKey, rest = ""] = oldWhy.split("\n");
      const [words, parentTable] = JSON.parse(rest);
      const why = [problemFrom(reason, words), ...(parentTable === null ? [] : [parentTable, parentKey])];
      const [key, snapshotFloor, inherited, message] = JSON.parse(oldAbout);
      const unreadable = message.unreadable && problemFrom(reason, message.unreadable);
      // A held event's id was its arrival.
      const about = [key, snapshotFloor, inherited, { ...message, unreadable }, id];
      return [id, 0, reason, JSON.stringify(why), 0, JSON.stringify(about), ""];
    });
    await sql.insert(table, converted, replacing("id", ["why", "about"]));
    after = page.at(-1)?.[0];
  }
}

/** A delete that may be half of a key change names its row by hash. */
async function convertLastDeletes(sql: Sql): Promise<void> {
  for (const [id, text] of await sql.tuples<[number, string]>(
    "select id, last_deletes from scopes where last_deletes <> '[]'",
  )) {
    const converted: LastDelete[] = [];
    for (const last of JSON.parse(text) as LastDelete[]) {
      const row = await one<{ key_hash: number }>(sql, "select key_hash from source_rows where id = ?", [last.rowId]);
      // Mixing the scope in a second time takes it out again.
      converted.push({ ...last, keyHash: row ? hashIn({ id }, row.key_hash) : last.keyHash });
    }
    await sql.run("update scopes set last_deletes = ? where id = ?", [JSON.stringify(converted), id]);
  }
}

/** A live row's image, by its id. */
interface Sample extends Version {
  readonly id: number;
}

/** What format 2 keeps for a table, as far as its stored rows show it. */
class Survey {
  /** The highest position with the latest time, which is a timeline of one point. */
  top: Version | undefined;
  #oldest: Sample | undefined;
  #newest: Sample | undefined;

  constructor(
    private readonly generations: readonly Generation[],
    floor: Version | null,
  ) {
    if (floor !== null) this.add(floor);
  }

  add(version: Version, liveRowId?: number): void {
    const top = this.top ?? version;
    const { rank } = compareVersions(version, top, this.generations) > 0 ? version : top;
    this.top = { rank, time: (version.time ?? -Infinity) > (top.time ?? -Infinity) ? version.time : top.time };
    if (liveRowId === undefined) return;
    const sample = { ...version, id: liveRowId };
    if (!this.#oldest || compareVersions(sample, this.#oldest, this.generations) < 0) this.#oldest = sample;
    if (!this.#newest || compareVersions(sample, this.#newest, this.generations) >= 0) this.#newest = sample;
  }

  /** The columns of the newest row, so that the first event after the upgrade can show a change. */
  async columns(sql: Sql): Promise<Partial<Pick<TableFacts, "layout" | "dropped">>> {
    if (this.#oldest === undefined || this.#newest === undefined) return {};
    const columnsOf = async ({ id }: Sample): Promise<string[]> => {
      const row = await one<{ image: string | null }>(sql, "select image from source_rows where id = ?", [id]);
      return Object.keys(JSON.parse(row?.image ?? "{}"));
    };
    const [earlier, columns] = [await columnsOf(this.#oldest), await columnsOf(this.#newest)];
    const at = { rank: this.#newest.rank, time: this.#newest.time, arrival: 0 };
    const cameThen = columns.filter((column) => !earlier.includes(column));
    const gone = earlier.filter((column) => !columns.includes(column));
    return {
      layout: { shape: 0, columns, since: at, streamed: false },
      dropped: gone.map((column) => ({ column, at, streamed: false, cameThen })),
    };
  }
}

type OldRow = [
  id: number,
  scopeId: number,
  hash: number,
  parentId: number | null,
  key: string,
  newest: string,
  extra: string | null,
  live: number,
  causeId: number | null,
];

/** Format 1 hashed a key as it was spelt, and format 2 hashes its value. The key itself stays, as warehouses have it. */
async function convertRows(sql: Sql, surveys: ReadonlyMap<number, Survey>): Promise<void> {
  const text = `select id, scope_id, key_hash, parent_id, row_key, newest, extra, live, cause_id from source_rows
    where id > ? order by id limit ?`;
  const changed = ["key_hash", "newest", "extra", "live"];
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: OldRow[] = await sql.tuples(text, [after, PAGE_SIZE]);
    const converted = page.map(([id, scopeId, oldHash, parentId, key, oldNewest, oldExtra, live, causeId]): Value[] => {
      const [rankText, ...numbers] = oldNewest.split(" ");
      const [time = null, latest = null, arrival = null, ownStore, shape] = numbers.map((one) =>
        one === "" ? null : Number(one),
      );
      const rank = rankText || null;
      // A held row's image is older than its version.
      if (rank !== null || time !== null) {
        surveys
          .get(scopeId)
          ?.add(
            { rank, time: time === null ? null : (latest ?? time) },
            live === 1 && causeId === null ? id : undefined,
          );
      }
      const link = ownStore || -LINKS.indexOf(parentId === null ? NO_LINK : BY_PARENT);
      const newest: Newest = [rank, time, arrival ?? 0, link, shape ?? 0];
      if (latest !== null) newest.push(latest);
      const hash = isErasedKey(key) ? oldHash : hashIn({ id: scopeId }, hashKey(key));
      const extra =
        oldExtra === null && (arrival === null || !isErasedKey(key))
          ? null
          : convertExtra(oldExtra ?? "", live === 1, key);
      const standing = live === 0 && extra === null ? STANDING.gone : live;
      return [id, scopeId, hash, arrival === null ? NO_EVENT : JSON.stringify(newest), extra, standing];
    });
    await sql.insert(
      { name: "source_rows", columns: ["id", "scope_id", ...changed] },
      converted,
      replacing("id", changed),
    );
    after = page.at(-1)?.[0];
  }
}

interface OldMarks extends Doubts {
  readonly cascaded?: Stamp;
  readonly deleted?: Stamp;
  readonly discarded?: true;
  readonly stale?: readonly string[];
}

function convertExtra(old: string, isLive: boolean, key: string): string {
  const [marks, shape, position = "", parked, quarantined, , moved] = old.split("\n");
  const { cascaded, deleted, discarded, stale, ...doubts }: OldMarks = JSON.parse(marks || "{}");
  const valuesLost = discarded;
  let content: Extra["content"];
  if (isLive) content = stale && { state: "live", stale };
  else if (cascaded) content = { state: "cascaded", by: cascaded };
  else if (discarded || isErasedKey(key)) content = { state: "set_aside" };
  const extra: Extra = {
    content,
    folded:
      shape === undefined
        ? undefined
        : [Number(shape), position, Number(parked), Number(quarantined), "", moved === "1"],
    doubts: Object.keys(doubts).length > 0 ? doubts : undefined,
    past: (deleted ?? valuesLost) && { deleted, valuesLost },
  };
  return JSON.stringify(extra);
}
