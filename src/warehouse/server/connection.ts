import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import pg from "pg";
import { from as copyFrom } from "pg-copy-streams";
import { codeOf, messageOf } from "../../base/errors.js";
import { explainRefusedLogin, iamLoginOf, type Login } from "../../base/iam-login.js";
import { AS_TEXT, postgresLogin } from "../../base/postgres-login.js";
import type { ServerConfig } from "../../config/warehouses.js";
import type { TextRow } from "../ledger.js";

/** The most that a server's timeout settings take. */
export const MAX_TIMEOUT_MS: number = 2 ** 31 - 1;
/** A statement that waits for a lock makes others queue behind it, so it gives up early. */
export const LOCK_TIMEOUT_MS: number = 10_000;
const REDSHIFT_PORT = "5439";
const CONNECT_TIMEOUT_MS = 10_000;
/** The server's own timeout goes first, as it leaves a better message. */
const GRACE_MS = 2000;

const WITHHELD = "it refused a value. Its message is withheld here, and is in its own log";
const EXPLAINED: Readonly<Record<string, string>> = {
  "22P05": "the database's encoding lacks a character of a value. Use one with the encoding UTF8, and rebuild",
};

/** The database to connect to first: the one in the URL, or else the server's own. */
export function homeDatabase({ type, url }: ServerConfig): string {
  return decodeURI(new URL(url).pathname.slice(1)) || (type === "redshift" ? "dev" : "postgres");
}

/** The configured URL, pointed at another database. */
export function urlFor(url: string, database: string): string {
  const changed = new URL(url.replace(/^redshift:/, "postgres:"));
  if (url.startsWith("redshift:")) {
    changed.port ||= REDSHIFT_PORT;
    const { searchParams } = changed;
    if (!searchParams.get("sslmode") && !searchParams.get("ssl")) searchParams.set("sslmode", "verify-full");
  }
  changed.pathname = `/${encodeURI(database)}`;
  return changed.href;
}

/** Redshift's IAM login comes with its user's name, so it is fetched before the connection starts. */
async function temporaryLogin(url: string): Promise<Login | undefined> {
  const iam = iamLoginOf(url);
  if (iam === undefined || iam.service === "rds") return undefined;
  return (await import("../redshift/credentials.js")).redshiftCredentials(iam);
}

/** One connection. Every call has a deadline, and every value comes back as text. */
export class Connection {
  #closing: Promise<void> | undefined;

  private constructor(
    private readonly client: pg.Client,
    private readonly timeoutMs: number,
  ) {
    client.on("error", () => this.close());
  }

  /** `login` takes the place of the URL's own. */
  static async open(url: string, timeoutMs: number, first: readonly string[] = [], login?: Login): Promise<Connection> {
    const connectionTimeoutMillis = Math.min(timeoutMs, CONNECT_TIMEOUT_MS);
    const settings = { connectionTimeoutMillis, keepAlive: true, types: AS_TEXT };
    const client = new pg.Client({ ...settings, ...postgresLogin(url, login ?? (await temporaryLogin(url))) });
    const connection = new Connection(client, timeoutMs);
    try {
      await client.connect();
      await connection.run(first);
    } catch (error) {
      await connection.close();
      const cause = messageOf(login ? error : explainRefusedLogin(url, error));
      const message = `cannot connect to the warehouse at ${client.host}:${client.port}: ${cause}`;
      throw Object.assign(new Error(message), { code: codeOf(error) });
    }
    return connection;
  }

  get broken(): boolean {
    return this.#closing !== undefined;
  }

  /** Sends the statements together. Outside a transaction, give only one. */
  async run(statements: readonly string[]): Promise<void> {
    if (statements.length > 0) await this.rows(statements.join(";\n"));
  }

  async rows(text: string, values?: unknown[]): Promise<TextRow[]> {
    return (await this.#inTime(this.client.query({ text, values, rowMode: "array" })).catch(withoutValues)).rows;
  }

  /** For a user's SQL: the server refuses a second statement, and errors keep their text. */
  runOne(text: string): Promise<pg.QueryArrayResult<(string | null)[]>> {
    const config = { text, rowMode: "array", queryMode: "extended" } as const;
    return this.#inTime(this.client.query(config));
  }

  async copy(sql: string, chunks: Iterable<Buffer>): Promise<void> {
    const source = Readable.from(chunks, { highWaterMark: 1 });
    await this.#inTime(pipeline(source, this.client.query(copyFrom(sql)))).catch(withoutValues);
  }

  /** Never fails, and waits only a moment. The server rolls back what is open. */
  close(): Promise<void> {
    this.#closing ??= new Promise((resolve) => {
      const ended = (): void => {
        clearTimeout(timer);
        this.client.connection.stream.destroy();
        resolve();
      };
      const timer = setTimeout(ended, GRACE_MS);
      this.client.end().then(ended, ended);
    });
    return this.#closing;
  }

  async #inTime<T>(work: Promise<T>): Promise<T> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        reject(new Error(`the warehouse did not answer within its timeout of ${this.timeoutMs / 1000} s`));
        this.close();
      }, this.timeoutMs + GRACE_MS);
    });
    return Promise.race([work, late]).finally(() => clearTimeout(timer));
  }
}

/** The server quotes a value that it cannot read, and puts rows in an error's other fields. */
function withoutValues(error: unknown): never {
  if (!(error instanceof pg.DatabaseError)) throw error;
  const { code = "" } = error;
  const quotesValue = /^2[23]/.test(code) || (code === "XX000" && /value|digit|format/i.test(error.message));
  const added =
    error.constraint && `${error.constraint}, which was added to table ${error.table}, refuses the load. Drop it`;
  const message = EXPLAINED[code] ?? (code.startsWith("23") && added ? added : quotesValue ? WITHHELD : error.message);
  throw Object.assign(new Error(`warehouse error ${code}: ${message}`), { code });
}
