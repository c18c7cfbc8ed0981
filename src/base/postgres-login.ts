import type { Client, ClientConfig, CustomTypesConfig } from "pg";
import { parseIntoClientConfig } from "pg-connection-string";
import { iamLoginOf, type Login, type RdsLogin, rdsAuthorities, rdsLoginOf } from "./iam-login.js";

/**
 * What `pg` needs to connect to a configured URL. Each connection that is made from it gets an IAM token of its own,
 * if the URL asks for IAM. With `login`, it connects as that user instead, over the same TLS.
 */
export function postgresLogin(url: string, login?: Login): ClientConfig {
  if (iamLoginOf(url) === undefined) return { connectionString: login ? withLogin(url, login) : url };
  // A connectionString would override the password, even with none of its own.
  const { ssl, ...parsed } = parseIntoClientConfig(url);
  const { host = "localhost", port = 5432 } = parsed;
  const verified = { rejectUnauthorized: true, ca: rdsAuthorities(host) };
  const tls = ssl === false ? false : { ...verified, ...(typeof ssl === "object" ? ssl : {}) };
  const rds = login ? undefined : rdsLoginOf(url);
  return { ...parsed, host, port, ssl: tls, ...(rds ? { password: tokenSource(rds, host, port) } : login) };
}

function withLogin(url: string, login: Login): string {
  const changed = new URL(url);
  for (const [name, value] of Object.entries(login)) changed.searchParams.set(name, value);
  return changed.href;
}

function tokenSource(login: RdsLogin, host: string, port: number): () => Promise<string> {
  return async function (this: Client | undefined): Promise<string> {
    try {
      return await (await import("./rds-token.js")).rdsToken(login, host, port);
    } catch (error) {
      // A pool does not close a client that got no password, and its socket would keep the process alive for a minute.
      setImmediate(() => this?.end().catch(() => {}));
      throw error;
    }
  };
}

/** Has every value come back as text. The driver's own parsers would lose digits. */
export const AS_TEXT = { getTypeParser: () => (text: string) => text } as CustomTypesConfig;
