import { codeOf, messageOf } from "../../base/errors.js";
import type { Transaction } from "../transaction.js";
import type { Target } from "../warehouse.js";
import type { Connection } from "./connection.js";
import type { Server } from "./server.js";
import { qualify, type TenantSpace } from "./space.js";

const COLUMNS = `select a.attname, a.atttypid, a.atttypmod from pg_attribute a
  join pg_class c on c.oid = a.attrelid join pg_namespace n on n.oid = c.relnamespace
  where n.nspname = $1 and c.relname = $2 and a.attnum > 0 and not a.attisdropped`;

/** The transaction that is open on a connection, as the shared merge uses it. */
export function transactionOn(server: Server, connection: Connection, space: TenantSpace, target: Target): Transaction {
  const dependents = async (table: string, columns?: readonly string[]): Promise<string[]> => {
    const all = await connection.rows(server.tableDependents, [space.schema, table]);
    return [...new Set(all.filter(([, used]) => columns?.includes(used ?? "") ?? true).map(([name]) => name ?? ""))];
  };
  return {
    dialect: server.dialect,
    qualify: (table) => qualify(space, table),
    run: (statements) => connection.run(statements),
    rows: (sql) => connection.rows(sql),
    columnsOf: (table) => connection.rows(COLUMNS, [space.schema, table]),
    dependents: (table, column) => dependents(table, column === undefined ? undefined : [column]),
    overriding: async (what, work) =>
      server.overriding?.(connection, space.schema, what, work) ?? { result: await work(), dropped: [] },
    beforeDrop: (table, columns) => server.beforeRetype?.(connection, space, table, columns),
    async retype(table, columns, statements) {
      await server.beforeRetype?.(connection, space, table, columns);
      const alter = (): Promise<void> => connection.run(statements);
      const names = await dependents(table, columns);
      if (names.length === 0) return alter();
      await server.keepingViews(connection, qualify(space, table), columns, alter).catch((error: unknown) => {
        const message =
          `column ${columns.join(", ")} of table ${table} needs a wider type, which ${names.join(", ")} cannot be kept through ` +
          `(${messageOf(error)}). Drop that, and create it again after the load`;
        throw Object.assign(new Error(message), { code: codeOf(error) });
      });
    },
    write: (plan) => server.write(connection, qualify(space, plan.after.name), plan, target),
  };
}
