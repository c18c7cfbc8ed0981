import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { type Database, isBusy, openDatabase, type Statement } from "../base/sqlite-driver.js";
import { type BulkTable, groupsOf, insertText, type Parameter, type Sql, type State, type Value } from "./sql.js";

export const WAIT_FOR_LOCK_MS: number = 120_000;
const ROWS_AT_ONCE = 100;

const PRAGMAS = [
  "page_size = 8192",
  "foreign_keys = off",
  "journal_mode = wal",
  "synchronous = full",
  // Each thread has its own cache, and drops it whenever another has written. So more would cost memory and gain nothing.
  "cache_size = -24576",
  // Otherwise a large statement writes copies of customers' rows to the system's temporary folder.
  "temp_store = memory",
  // An erasure then has no need to rewrite the file. See `sqlite-compact.ts`.
  "secure_delete = on",
  "wal_autocheckpoint = 32768",
  "journal_size_limit = 268435456",
];

/** Waits for another connection's lock without blocking the thread, which SQLite's own busy timeout would. */
async function whenFree<T>(work: () => T | Promise<T>): Promise<T> {
  const deadline = Date.now() + WAIT_FOR_LOCK_MS;
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!isBusy(error) || Date.now() > deadline) throw error;
      await sleep(3);
    }
  }
}

class Connection implements Sql {
  readonly dialect = "sqlite";
  readonly #statements = new Map<string, Statement>();

  constructor(private readonly database: Database) {}

  async all<T>(sql: string, parameters: readonly Parameter[] = []): Promise<T[]> {
    return this.#select(sql, parameters, "objects");
  }

  async tuples<T extends readonly Value[]>(sql: string, parameters: readonly Parameter[] = []): Promise<T[]> {
    return this.#select(sql, parameters, "arrays");
  }

  async run(sql: string, parameters: readonly Parameter[] = []): Promise<number> {
    return this.#prepare(sql).run(...parameters.map(bind)).changes;
  }

  async insert(table: BulkTable, rows: Iterable<readonly Value[]>, onConflict?: string): Promise<void> {
    const bySize: Statement[] = [];
    for (const group of groupsOf(rows, ROWS_AT_ONCE)) {
      const values = new Array<Bound>(group.length * table.columns.length);
      let at = 0;
      for (const row of group) for (const value of row) values[at++] = bind(value);
      const statement = bySize[group.length] ?? this.#prepare(insertText(table, group.length, onConflict));
      bySize[group.length] = statement;
      statement.run(...values);
    }
  }

  #select<T>(sql: string, parameters: readonly Parameter[], rowsAs: "objects" | "arrays"): Promise<T[]> {
    return whenFree(() => {
      const statement = this.#prepare(sql);
      statement.setReturnArrays(rowsAs === "arrays");
      return statement.all(...parameters.map(bind));
    });
  }

  #prepare(sql: string): Statement {
    let statement = this.#statements.get(sql);
    if (statement === undefined) {
      statement = this.database.prepare(translate(sql));
      this.#statements.set(sql, statement);
    }
    return statement;
  }
}

function translate(sql: string): string {
  return (
    sql
      // A statement that may be undone alone first copies each page that it touches. We undo whole transactions only.
      .replace(/^(insert|update) /, "$1 or fail ")
      .replaceAll("(?*)", "(select value from json_each(?))")
      // SQLite compiles a statement again each time that a bare limit is bound.
      .replaceAll("limit ?", "limit 0 + ?")
  );
}

type Bound = Value | bigint;

function bind(value: Parameter): Bound {
  // The driver binds a whole number past 32 bits as a double, which SQL would then divide and print as one.
  if (typeof value === "number") return value === (value | 0) || !Number.isSafeInteger(value) ? value : BigInt(value);
  if (typeof value !== "string") return value instanceof Uint8Array ? value : value ? JSON.stringify(value) : null;
  // The driver cuts text at a NUL, so that it could pass for another name. PostgreSQL refuses such text too.
  if (value.includes("\0")) throw new Error("the state cannot hold text with a NUL character");
  return value;
}

const COMPACT = fileURLToPath(new URL("../../dist/state/sqlite-compact.js", import.meta.url));

/** `file` is null for a database in memory. */
function compact(file: string | null): Promise<void> {
  return new Promise((resolve, reject) => {
    if (file === null) resolve();
    else
      execFile(process.execPath, [COMPACT, file], (error, cause) =>
        error ? reject(new Error(cause || error.message)) : resolve(),
      );
  });
}

/** `file` may be `:memory:`, or a `file:` URI. */
export async function openSqlite(file: string): Promise<State> {
  const database = openDatabase(file);
  try {
    for (const pragma of PRAGMAS) await whenFree(() => database.exec(`pragma ${pragma}`));
  } catch (error) {
    database.close();
    throw error;
  }
  const connection = new Connection(database);

  // One connection serves the thread, so its users take turns.
  let last: Promise<unknown> = Promise.resolve();
  const inTurn = <T>(work: () => Promise<T>): Promise<T> => {
    const result = last.then(work);
    last = result.catch(() => {});
    return result;
  };
  // A transaction that finds the lock taken gives up its turn while it waits, so that this thread's reads go on.
  const transaction = <T>(work: (sql: Sql) => Promise<T>): Promise<T> =>
    whenFree(() =>
      inTurn(async () => {
        database.exec("begin immediate");
        try {
          const result = await work(connection);
          database.exec("commit");
          return result;
        } catch (error) {
          if (database.isTransaction) database.exec("rollback");
          throw error;
        }
      }),
    );

  return {
    dialect: "sqlite",
    all: (sql, parameters) => inTurn(() => connection.all(sql, parameters)),
    tuples: (sql, parameters) => inTurn(() => connection.tuples(sql, parameters)),
    run: (sql, parameters) => transaction((inner) => inner.run(sql, parameters)),
    insert: (table, rows, onConflict) => transaction((inner) => inner.insert(table, rows, onConflict)),
    transaction,
    tidy: () => inTurn(async () => void (await connection.tuples("pragma wal_checkpoint(passive)"))),
    compact: async () => compact(database.location()),
    close: () =>
      inTurn(async () => {
        if (database.isOpen) database.close();
      }),
  };
}
