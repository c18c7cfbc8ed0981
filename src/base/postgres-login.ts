import type { ClientConfig } from "pg";

/** What `pg` needs to connect to a configured URL. */
export function postgresLogin(url: string): ClientConfig {
  return { connectionString: url };
}
