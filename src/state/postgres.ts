import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import { from as copyFrom } from "pg-copy-streams";
import { FatalError } from "../base/errors.js";
import { explainRefusedLogin } from "../base/iam-login.js";
import { postgresLogin } from "../base/postgres-login.js";
import { STATE_SCHEMA } from "../model/state-schema.js";
import { type BulkTable, groupsOf, insertText, type Parameter, type Sql, type State, type Value } from "./sql.js";
import { cut, Watchdog } from "./watchdog.js";

const SETTINGS = [
  `search_path=${STATE_SCHEMA}`,
  "synchronous_commit=on",
  // Every query has an index made for it, and a table that grows quickly has no useful statistics.
  "enable_seqscan=off",
  "enable_bitmapscan=off",
  "jit=off",
  "statement_timeout=600s",
  // A frozen process must let go of its locks well before another takes over its source.
  "idle_in_transaction_session_timeout=15s",
];

const CLOSE_MS = 5000;

const types: pg.CustomTypesConfig = {
  getTypeParser: (oid: number, format?: "text" | "binary") =>
    oid === pg.types.builtins.INT8 || oid === pg.types.builtins.NUMERIC ? Number : pg.types.getTypeParser(oid, format),
};

const translated = new Map<string, { name: string; text: string }>();

function translate(sql: string): { name: string; text: string } {
  let query = translated.get(sql);
  if (query === undefined) {
    let count = 0;
    const text = sql.replaceAll("in (?*)", "= any(?)").replace(/\?/g, () => `$${++count}`);
    query = { name: createHash("sha1").update(text).digest("hex"), text };
    translated.set(sql, query);
  }
  return query;
}

class Connection implements Sql {
  readonly dialect = "postgres";

  constructor(private readonly client: pg.PoolClient) {}

  async all<T>(sql: string, parameters: readonly Parameter[] = []): Promise<T[]> {
    return (await this.client.query({ ...translate(sql), values: [...parameters] })).rows;
  }

  async tuples<T extends readonly Value[]>(sql: string, parameters: readonly Parameter[] = []): Promise<T[]> {
    const { rows } = await this.client.query({ ...translate(sql), values: [...parameters], rowMode: "array" });
    return rows as unknown[] as T[];
  }

  async run(sql: string, parameters: readonly Parameter[] = []): Promise<number> {
    return (await this.client.query({ ...translate(sql), values: [...parameters] })).rowCount ?? 0;
  }

  /** After a failed statement the server answers a commit by rolling back, and reports no error. */
  async commit(): Promise<void> {
    const { command } = await this.client.query("commit");
    if (command !== "COMMIT") throw new Error("a statement failed, so its transaction was rolled back");
  }

  async insert(table: BulkTable, rows: Iterable<readonly Value[]>, onConflict?: string): Promise<void> {
    if (onConflict !== undefined) {
      for (const group of groupsOf(rows, 500))
        await this.run(insertText(table, group.length, onConflict), group.flat());
      return;
    }
    const text = copyText(rows);
    const first = text.next();
    if (first.done) return;
    const copy = this.client.query(copyFrom(`copy ${table.name} (${table.columns.join(", ")}) from stdin`));
    copy.write(first.value);
    await pipeline(Readable.from(text), copy);
  }
}

const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" };

function copyField(value: Value): string | number {
  if (typeof value === "string") return value.replace(/[\\\t\n\r]/g, (one) => ESCAPES[one] ?? one);
  return value instanceof Uint8Array ? `\\\\x${Buffer.from(value).toString("hex")}` : (value ?? "\\N");
}

function* copyText(rows: Iterable<readonly Value[]>): Generator<string> {
  let text = "";
  for (const row of rows) {
    let separator = "";
    for (const value of row) {
      text += separator;
      text += copyField(value);
      separator = "\t";
    }
    text += "\n";
    if (text.length < 65_536) continue;
    yield text;
    text = "";
  }
  if (text !== "") yield text;
}

/**
 * The URL's own `options` would replace the settings, so the two are joined. The type hides the password, which for
 * IAM is a function: BullMQ hands that on to `pg`, but declares only text.
 */
export function clientConfig(url: string, settings: readonly string[]): Omit<pg.ClientConfig, "password"> {
  const [address = "", query] = url.split(/\?(.*)/s);
  const parameters = new URLSearchParams(query);
  const options = [...parameters.getAll("options"), ...settings.map((setting) => `-c ${setting}`)].join(" ");
  parameters.delete("options");
  return {
    options,
    application_name: "tenant-cdc",
    keepAlive: true,
    keepAliveInitialDelayMillis: 10_000,
    connectionTimeoutMillis: 30_000,
    ...postgresLogin(parameters.size > 0 ? `${address}?${parameters}` : address),
  };
}

/** In another encoding, the first row with a character that it lacks would stop its source for good. */
export async function checkEncoding(sql: Sql): Promise<void> {
  const encoding = (await sql.tuples<[string]>("select current_setting('server_encoding')"))[0]?.[0];
  if (encoding === "UTF8" || encoding === "SQL_ASCII") return;
  throw new FatalError(`The state's database has the encoding ${encoding}. Create one with the encoding UTF8.`);
}

export function openPostgres(url: string): State {
  const pool = new pg.Pool({ ...clientConfig(url, SETTINGS), max: 4, query_timeout: 610_000, types });
  // A lost connection fails the query that uses it. Without listeners it would end the process too.
  pool.on("error", () => {});
  const clients = new Set<pg.PoolClient>();
  pool.on("connect", (client) => clients.add(client.on("error", () => {})));
  pool.on("remove", (client) => clients.delete(client));
  const watchdog = new Watchdog(clientConfig(url, []));

  const using = async <T>(work: (sql: Connection) => Promise<T>): Promise<T> => {
    const client = await pool.connect().catch((error: unknown) => Promise.reject(explainRefusedLogin(url, error)));
    const stopWatching = watchdog.watch(client);
    try {
      await watchdog.identify(client);
      const result = await work(new Connection(client));
      client.release();
      return result;
    } catch (error) {
      // Closing the connection also rolls back.
      client.release(true);
      throw error;
    } finally {
      stopWatching();
    }
  };
  const transaction = <T>(work: (sql: Sql) => Promise<T>): Promise<T> =>
    using(async (sql) => {
      await sql.run("begin isolation level read committed");
      const result = await work(sql);
      await sql.commit();
      return result;
    });

  return {
    dialect: "postgres",
    all: (sql, parameters) => using((inner) => inner.all(sql, parameters)),
    tuples: (sql, parameters) => using((inner) => inner.tuples(sql, parameters)),
    run: (sql, parameters) => using((inner) => inner.run(sql, parameters)),
    insert: (table, rows, onConflict) => transaction((inner) => inner.insert(table, rows, onConflict)),
    transaction,
    compact: async () =>
      void (await using((sql) =>
        sql.run(
          "vacuum source_rows, held_events, failed_rows, scopes, batch_bodies, row_owners, retractions, intents, sources",
        ),
      )),
    async close(): Promise<void> {
      // The pool would wait for a call that its caller has given up on.
      setTimeout(() => clients.forEach(cut), CLOSE_MS).unref();
      await pool.end();
    },
  };
}
