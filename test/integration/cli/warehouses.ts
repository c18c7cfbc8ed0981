import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import pg from "pg";
import { afterAll, afterEach, beforeAll } from "vitest";
import { filesIn, filesWith, select, warehouseOf } from "../../cli/support.js";
import { startPostgres } from "../../servers/postgres.js";
import { type Workspace, workspace } from "../../support/workspace.js";

export const KINDS = ["DuckDB", "PostgreSQL"] as const;

/** A kind of warehouse for the tests of one suite, with ways to look into it that do not use the product. */
export function useWarehouse(kind: (typeof KINDS)[number]) {
  let server: Awaited<ReturnType<typeof startPostgres>> | undefined;
  const databases = async () =>
    (await server?.query("select oid, datname from pg_database where datname like 'db\\_%'"))?.rows ?? [];
  beforeAll(async () => {
    if (kind === "PostgreSQL") server = await startPostgres({ fsync: "off" });
  });
  afterEach(async () => {
    for (const { datname } of await databases()) await server?.query(`drop database ${datname} with (force)`);
  });
  afterAll(() => server?.stop());

  const settings = (more: object) => ({
    warehouses: { default: server ? { type: "postgres", url: server.url() } : { type: "duckdb" } },
    ...more,
  });
  return {
    settings,
    workspace: (more: object, stores: Record<string, string>) => workspace(settings(more)).map(stores),

    /** Each value as text, or null. */
    async select(space: Workspace, tenant: string, sql: string) {
      const rows = server
        ? (await server.query(sql, `db_${tenant}`)).rows.map((row) => Object.values(row))
        : await select(space, tenant, sql);
      return rows.map((row) => row.map((value) => (value === null ? null : String(value))));
    },

    /** As `filesWith`, with the server's relation files among the `warehouses/`. */
    async filesWith(space: Workspace, pattern: RegExp) {
      const found = Object.keys(await filesWith(space, pattern));
      if (server === undefined) return found;
      await server.query("checkpoint");
      const [{ data_directory }] = (await server.query("show data_directory")).rows;
      for (const { oid, datname } of await databases()) {
        for (const file of filesIn(join(data_directory, "base", `${oid}`)))
          if (pattern.test(readFileSync(file, "latin1"))) found.push(`warehouses/${datname}${file}`);
      }
      return found;
    },

    /** Loses the table. DuckDB loses its whole file. */
    async lose(space: Workspace, tenant: string, table: string) {
      if (server) await server.query(`drop table ${table}`, `db_${tenant}`);
      else rmSync(warehouseOf(space, tenant));
    },

    /** Keeps the product from changing the table, until the function that it gives is called. */
    async block(space: Workspace, tenant: string, table: string) {
      if (server === undefined) {
        const reader = await DuckDBInstance.create(warehouseOf(space, tenant), { access_mode: "read_only" });
        return async () => reader.closeSync();
      }
      const client = new pg.Client(server.url(`db_${tenant}`));
      await client.connect();
      await client.query(`begin; lock table ${table} in share mode`);
      return () => client.end();
    },
  };
}

/** Where files are: in the state, a warehouse, or an area of the lake. */
export const placesOf = (files: readonly string[]) =>
  [...new Set(files.map((name) => /^(lake\/)?[a-z]+/.exec(name)?.[0] ?? name))].sort();
