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
  return {
    dialect: server.dialect,
    qualify: (table) => qualify(space, table),
    run: (statements) => connection.run(statements),
    rows: (sql) => connection.rows(sql),
    columnsOf: (table) => connection.rows(COLUMNS, [space.schema, table]),
    async dependents(table, column) {
      const all = await connection.rows(server.tableDependents, [space.schema, table]);
      return [
        ...new Set(all.filter(([, used]) => column === undefined || used === column).map(([name]) => name ?? "")),
      ];
    },
    beforeRetype: (table, columns) => server.beforeRetype?.(connection, space, table, columns),
    write: (plan) => server.write(connection, qualify(space, plan.after.name), plan, target),
  };
}
