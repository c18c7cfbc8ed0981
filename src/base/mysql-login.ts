import { readFile } from "node:fs/promises";
import type { ConnectionOptions, SslOptions } from "mysql2";
import { messageOf, UsageError } from "./errors.js";
import { rdsAuthorities, rdsLoginOf } from "./iam-login.js";

const SSL_MODES: ReadonlyMap<string, SslOptions | undefined> = new Map([
  ["disabled", undefined],
  ["required", { rejectUnauthorized: false }],
  ["verify_ca", { rejectUnauthorized: true }],
  ["verify_identity", { rejectUnauthorized: true, verifyIdentity: true }],
]);
const PARAMETERS: readonly string[] = ["ssl-mode", "ssl-ca", "auth", "region"];

export interface MysqlAddress {
  readonly host: string;
  readonly port: number;
  readonly user: string;
  readonly database: string;
  readonly sslMode: string | undefined;
}

/** Refuses a parameter that would be ignored, as it may have been meant to turn TLS on. */
export function mysqlAddress({ searchParams, hostname, port, username, pathname }: URL): MysqlAddress {
  const verifies = searchParams.has("auth") || searchParams.has("ssl-ca");
  const sslMode = searchParams.get("ssl-mode")?.toLowerCase() ?? (verifies ? "verify_identity" : undefined);
  if ([...searchParams.keys()].some((key) => !PARAMETERS.includes(key)) || !SSL_MODES.has(sslMode ?? "disabled")) {
    const modes = [...SSL_MODES.keys()].join(", ");
    throw new UsageError(`a mysql:// URL takes only ?ssl-mode=, with one of ${modes}, and ssl-ca, auth and region.`);
  }
  return {
    host: hostname.replace(/^\[|\]$/g, "") || "localhost",
    port: Number(port || 3306),
    user: decodeURIComponent(username),
    database: decodeURIComponent(pathname.slice(1)),
    sslMode,
  };
}

/** What `mysql2` needs for one connection to a configured URL. Call it for each, since an IAM token expires. */
export async function mysqlLogin(url: URL): Promise<ConnectionOptions> {
  const { sslMode, ...address } = mysqlAddress(url);
  const iam = rdsLoginOf(url.href);
  const mode = SSL_MODES.get(sslMode ?? "disabled");
  const ssl = mode && { ...mode, ca: await authorities(url.searchParams.get("ssl-ca"), address.host) };
  if (!iam) return { ...address, ssl, password: decodeURIComponent(url.password) || process.env.MYSQL_PWD };
  const password = await (await import("./rds-token.js")).rdsToken(iam, address.host, address.port);
  // RDS checks the token itself, and so asks for it unhashed.
  return { ...address, ssl, password, enableCleartextPlugin: true };
}

async function authorities(file: string | null, host: string): Promise<string | string[] | undefined> {
  if (file === null) return rdsAuthorities(host);
  return readFile(file, "utf8").catch((error: unknown): never => {
    throw new UsageError(`ssl-ca cannot be read: ${messageOf(error)}. Name a file of PEM certificates.`);
  });
}
