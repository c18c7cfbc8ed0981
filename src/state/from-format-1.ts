import { homeOf } from "../decode/table-names.js";
import { compareVersions, type Generation, type Version } from "../model/version.js";
import { hashIn } from "../ownership/row.js";
import type { TableFacts } from "../rows/table-facts.js";
import { hashKey, loosestSpelling } from "../values/key-value.js";
import { one, replacing, type Sql, type Value } from "./sql.js";

const PAGE_SIZE = 20_000;

/** Brings the records of a format 1 state to format 2. */
export async function convertFormat1(sql: Sql): Promise<void> {
  // A router of the old release must not commit a window that it began before this.
  await sql.run("update sources set turn = turn + 1");
  for (const [id, text] of await sql.tuples<[number, string]>("select id, progress from sources")) {
    const progress = JSON.parse(text);
    // One counter numbered both records and messages.
    const converted = JSON.stringify({ ...progress, nextArrival: progress.nextId });
    await sql.run("update sources set progress = ? where id = ?", [converted, id]);
  }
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
      layout: { columns, since: at, streamed: false },
      dropped: gone.map((column) => ({ column, at, streamed: false, cameThen })),
    };
  }
}

/** Format 1 hashed a key as it was spelt, and format 2 hashes its value. The key itself stays, as warehouses have it. */
async function convertRows(sql: Sql, surveys: ReadonlyMap<number, Survey>): Promise<void> {
  const text = "select id, scope_id, row_key, newest, live, cause_id from source_rows where id > ? order by id limit ?";
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: [number, number, string, string, number, number | null][] = await sql.tuples(text, [after, PAGE_SIZE]);
    const rehashed: Value[][] = [];
    for (const [id, scopeId, key, newest, live, causeId] of page) {
      const [rank, time, latest] = newest.split(" ");
      const version = { rank: rank || null, time: time ? Number(latest || time) : null };
      // A held row's image is older than its version.
      if (rank || time) surveys.get(scopeId)?.add(version, live === 1 && causeId === null ? id : undefined);
      if (loosestSpelling(key) !== key) rehashed.push([id, scopeId, hashIn({ id: scopeId }, hashKey(key))]);
    }
    await sql.insert(
      { name: "source_rows", columns: ["id", "scope_id", "key_hash"] },
      rehashed,
      replacing("id", ["key_hash"]),
    );
    after = page.at(-1)?.[0];
  }
}
