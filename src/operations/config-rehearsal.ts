import { join } from "node:path";
import type { RawLine } from "../lake/edit.js";
import { decompress } from "../lake/raw.js";
import { Router, WINDOW_LIMITS } from "../router/router.js";
import type { Source } from "../source/source.js";
import { migrate } from "../state/migrations.js";
import { readSource, takeSource } from "../state/sources.js";
import type { BulkTable, State, Value } from "../state/sql.js";
import { openSqlite } from "../state/sqlite.js";
import { makeTemporaryFolder, removeTemporaryFolder } from "../warehouse/scratch.js";

/** The rows of one table that a tenant would get, and those that it would no longer have. */
export interface TenantChange {
  readonly tenant_id: string;
  readonly table: string;
  readonly gains: number;
  readonly loses: number;
}

const OWNER = "config plan";
const NO_INPUT: Source = {
  read: async () => ({ messages: [], drained: true, cursorAfter: () => null }),
  committed: async () => {},
  close: async () => {},
};

/** `net` is 1 for a row that the tenant has gained, -1 for one that it has lost, and 0 for one that came and went. */
const MOVES: BulkTable = { name: "moves", columns: ["tenant_id", "table_name", "source", "account", "row_key", "net"] };
const MOVE_KEY = MOVES.columns.slice(0, -1).join(", ");

/** Runs the real router on a private state, whose batches are counted and go nowhere. */
export class Rehearsal {
  private constructor(
    readonly state: State,
    private readonly folder: string,
  ) {}

  static async open(): Promise<Rehearsal> {
    const folder = makeTemporaryFolder();
    let state: State | undefined;
    try {
      state = await openSqlite(join(folder, "state.db"));
      await state.all("pragma synchronous = off");
      await migrate(state);
      await state.run(`create table moves (${MOVES.columns}, primary key (${MOVE_KEY})) without rowid`);
      return new Rehearsal(state, folder);
    } catch (error) {
      await state?.close();
      removeTemporaryFolder(folder);
      throw error;
    }
  }

  /** Carries out all of a source's tasks, and reads no input. */
  async route(name: string): Promise<void> {
    const { state } = this;
    await takeSource(state, name, OWNER);
    const record = await readSource(state, name);
    if (record === undefined) return;
    const limits = { ...WINDOW_LIMITS, events: WINDOW_LIMITS.rows, intervalMs: Infinity };
    const options = { state, limits, owner: OWNER, once: true, signal: new AbortController().signal, now: Date.now };
    const router = await Router.open(options, record, NO_INPUT);
    for (let isIdle = false; !isIdle; ) {
      isIdle = await router.routeWindow();
      await this.#countBatches(name);
    }
  }

  async #countBatches(source: string): Promise<void> {
    const { state } = this;
    for (const [tenant, sequence] of await state.tuples<[string, number]>("select tenant_id, sequence from batches")) {
      const text = "select lines from batch_bodies where tenant_id = ? and sequence = ?";
      const [body] = await state.tuples<[Uint8Array]>(text, [tenant, sequence]);
      const lines = body && (await decompress(body[0]));
      if (lines === undefined) throw new Error("the plan's temporary state is damaged. Plan again");
      await state.insert(MOVES, movesIn(lines, tenant, source), `(${MOVE_KEY}) do update set net = net + excluded.net`);
    }
    for (const table of ["batches", "batch_bodies"]) await state.run(`delete from ${table}`);
  }

  /** Forgets what has been routed so far. */
  async restartCount(): Promise<void> {
    await this.state.run("delete from moves");
  }

  readCount(): Promise<TenantChange[]> {
    return this.state.all<TenantChange>(
      `select tenant_id, table_name as "table", sum(net > 0) as gains, sum(net < 0) as loses from moves
       where net <> 0 group by tenant_id, table_name order by tenant_id, table_name`,
    );
  }

  async close(): Promise<void> {
    await this.state.close().finally(() => removeTemporaryFolder(this.folder));
  }
}

function* movesIn(lines: string, tenant: string, source: string): Generator<Value[]> {
  for (const text of lines.split("\n")) {
    if (text === "") continue;
    const line: RawLine = JSON.parse(text);
    // A key may hold a NUL, which the state cannot.
    const row = [tenant, line.table, source, line.account, JSON.stringify(line.key)];
    if (line.op === "remove") yield [...row, -1];
    else if (line.new) yield [...row, 1];
  }
}
