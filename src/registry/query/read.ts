import { codeOf, FatalError, messageOf } from "../../base/errors.js";
import { explainRefusedLogin } from "../../base/iam-login.js";
import type { RegistryQueries } from "../../config/registry-queries.js";
import { MAPPINGS, type MappingLine, mappingLineOf, TENANTS, type TenantLine, tenantLineOf } from "../csv.js";
import { QueryMistake, type Result, type Snapshot } from "./result.js";
import { linesOf, NO_LINES, type QueryLines } from "./rows.js";

export interface QueriedRegistry {
  readonly tenants: QueryLines<TenantLine>;
  readonly mappings: QueryLines<MappingLine>;
}

/** The server's own timeout goes first, as it also ends the query. */
const GRACE_MS = 1000;
const TIMED_OUT = /^(57014|1969|3024)$/;
const TOO_SLOW = "Check the database and the network, make the query quicker, or raise registry.timeout.";

/** Runs both queries in one snapshot, within their timeout. No error holds a password or a value of the database. */
export async function readQueries(queries: RegistryQueries, stop?: AbortSignal): Promise<QueriedRegistry> {
  const { url, timeout } = queries;
  let setting = "url";
  let snapshot: Snapshot | undefined;
  const read = async (): Promise<QueriedRegistry> => {
    const opened = url.startsWith("postgres")
      ? (await import("./postgres.js")).postgresSnapshot(url, timeout)
      : await (await import("./mysql.js")).mysqlSnapshot(url, timeout);
    snapshot = opened;
    if (givenUp.signal.aborted) opened.destroy();
    givenUp.signal.throwIfAborted();
    await opened.begin();
    const select = async (name: "tenants" | "mappings"): Promise<Result | undefined> => {
      const sql = queries[name];
      if (sql === undefined) return undefined;
      setting = name;
      return opened.select(sql);
    };
    const [tenants, mappings] = [await select("tenants"), await select("mappings")];
    await opened.end();
    return {
      tenants: tenants ? linesOf("registry.tenants", tenants, TENANTS, tenantLineOf) : NO_LINES,
      mappings: mappings ? linesOf("registry.mappings", mappings, MAPPINGS, mappingLineOf) : NO_LINES,
    };
  };

  const givenUp = new AbortController();
  const late = new Promise<never>((_, reject) => {
    givenUp.signal.onabort = () => reject(new QueryMistake(`no answer within ${timeout / 1000} s. ${TOO_SLOW}`));
  });
  const giveUp = (): void => givenUp.abort();
  const timer = setTimeout(giveUp, timeout + GRACE_MS);
  stop?.addEventListener("abort", giveUp);
  try {
    return await Promise.race([read(), late]);
  } catch (error) {
    if (error instanceof FatalError) throw error;
    throw new FatalError(`registry.${setting}: ${describe(explainRefusedLogin(url, error), setting)}`);
  } finally {
    clearTimeout(timer);
    stop?.removeEventListener("abort", giveUp);
    snapshot?.destroy();
  }
}

function describe(error: unknown, setting: string): string {
  if (error instanceof QueryMistake) return error.message;
  const message = messageOf(error).replace(/\.$/, "");
  if (setting === "url") return `cannot connect: ${message}. Check the URL, and that the database is up.`;
  // PostgreSQL gives the SQL state as the code. MySQL gives it beside a number of its own.
  const { sqlState = codeOf(error) ?? "", errno }: { sqlState?: string; errno?: number } = Object(error);
  if (TIMED_OUT.test(String(errno ?? sqlState))) return `${message}. ${TOO_SLOW}`;
  // The message of such an error quotes the value.
  if (sqlState.startsWith("22"))
    return `a value does not fit its type (SQL state ${sqlState}). Run the query to see which.`;
  return `${message}. It must be one SELECT that this user may run.`;
}
