import pg from "pg";
import { to as copyTo } from "pg-copy-streams";
import { codeOf, messageOf, UsageError } from "../../base/errors.js";
import { explainRefusedLogin } from "../../base/iam-login.js";
import { AS_TEXT, postgresLogin } from "../../base/postgres-login.js";

const CONNECT_TIMEOUT_MS = 10_000;
const STATEMENT_TIMEOUT_MS = 120_000;
/** The server's own timeout goes first, as it leaves a better message. */
const GRACE_MS = 5000;

const SETTINGS = [
  // `values.ts` reads these forms, whatever the server, the database or the role has set.
  "datestyle = 'ISO, YMD'",
  "timezone = 'UTC'",
  "intervalstyle = 'iso_8601'",
  "extra_float_digits = 3",
  "bytea_output = 'hex'",
  // With this, a policy that would hide rows from a snapshot makes it fail.
  "row_security = off",
  `statement_timeout = ${STATEMENT_TIMEOUT_MS}`,
  // The application's statements may queue behind one that waits for a lock.
  "lock_timeout = '2s'",
  "idle_in_transaction_session_timeout = '60s'",
  "default_transaction_read_only = off",
  // A watermark must be flushed to be streamed, and need not reach a standby.
  "synchronous_commit = local",
];

/** An index on an extension's type, such as citext, serves only that extension's operators, which may be in any schema. */
const FIND_OPERATORS = `select set_config('search_path', concat_ws(',', nullif(current_setting('search_path'), ''),
  string_agg(distinct opcnamespace::regnamespace::text, ',')), false) from pg_opclass where opcnamespace <> 'pg_catalog'::regnamespace`;

/** A wrong user, password or database, or a missing right. */
const MISTAKES = /^(28|3D000|42501)/;

export function isLockTimeout(error: unknown): boolean {
  return codeOf(error) === "55P03";
}

interface SessionOptions {
  /** For a connection that is to stream a slot. It takes no statement with parameters. */
  readonly replicates?: boolean;
  readonly timeoutMs?: number;
}

/** One connection to the source database. Every call has a deadline. */
export class Session {
  private constructor(
    readonly client: pg.Client,
    private readonly timeoutMs: number,
  ) {}

  static async open(
    url: string,
    { replicates = false, timeoutMs = STATEMENT_TIMEOUT_MS + GRACE_MS }: SessionOptions = {},
  ): Promise<Session> {
    const client = new pg.Client({
      ...postgresLogin(url),
      ...(replicates && { replication: "database" }),
      application_name: "tenant-cdc",
      connectionTimeoutMillis: Math.min(timeoutMs, CONNECT_TIMEOUT_MS),
      keepAlive: true,
    });
    // A lost connection also fails the statement that is waiting, or the next one.
    client.on("error", () => {});
    const session = new Session(client, timeoutMs);
    try {
      await client.connect();
      await session.run([...SETTINGS.map((setting) => `set ${setting}`), FIND_OPERATORS].join("; "));
      return session;
    } catch (error) {
      await session.close();
      const message = `Cannot connect to the source database: ${messageOf(explainRefusedLogin(url, error))}. Check the source's url.`;
      throw MISTAKES.test(codeOf(error) ?? "") ? new UsageError(message) : new Error(message);
    }
  }

  async run(sql: string): Promise<void> {
    await this.#bounded(this.client.query(sql));
  }

  async rows<T extends object>(sql: string, values: readonly unknown[] = []): Promise<T[]> {
    return (await this.#bounded(this.client.query<T>(sql, [...values]))).rows;
  }

  /** For a statement that always gives one row. */
  async row<T extends object>(sql: string, values: readonly unknown[] = []): Promise<T> {
    const [row] = await this.rows<T>(sql, values);
    if (row === undefined) throw new TypeError("a statement gave no row");
    return row;
  }

  /** Each value as the server prints it. */
  async texts(sql: string, values: readonly unknown[]): Promise<(string | null)[][]> {
    const query = { text: sql, values: [...values], rowMode: "array", types: AS_TEXT } as const;
    return (await this.#bounded(this.client.query<(string | null)[]>(query))).rows;
  }

  /** Runs a query as COPY, and hands its text over in pieces that may end anywhere. */
  async copy(query: string, take: (piece: Buffer) => void): Promise<void> {
    const pieces = this.client.query(copyTo(`copy (${query}) to stdout`));
    await this.#bounded(
      new Promise((resolve, reject) => pieces.on("data", take).on("end", resolve).on("error", reject)),
    );
  }

  async close(): Promise<void> {
    await this.#bounded(this.client.end(), GRACE_MS).catch(() => {});
  }

  /** Cutting the connection fails the call that waits on it. */
  async #bounded<T>(call: Promise<T>, timeoutMs: number = this.timeoutMs): Promise<T> {
    const cut = (): unknown =>
      this.client.connection.stream.destroy(new Error(`the source database did not answer in ${timeoutMs / 1000} s`));
    const timer = setTimeout(cut, timeoutMs);
    return call.finally(() => clearTimeout(timer));
  }
}

export async function withSession<T>(url: string, use: (session: Session) => Promise<T>): Promise<T> {
  const session = await Session.open(url);
  return use(session).finally(() => session.close());
}
