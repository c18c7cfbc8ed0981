import { connect } from "node:net";
import mysql from "mysql2";
import { mysqlLogin } from "../../base/mysql-login.js";
import { type Cell, Result, type Snapshot } from "./result.js";

const BINARY_CHARSET = 63;
const ZEROFILL_FLAG = 64;
const { BIT, VARCHAR, VAR_STRING, STRING, TINY_BLOB, BLOB, MEDIUM_BLOB, LONG_BLOB } = mysql.Types;
const STRINGS: ReadonlySet<unknown> = new Set([VARCHAR, VAR_STRING, STRING, TINY_BLOB, BLOB, MEDIUM_BLOB, LONG_BLOB]);

export async function mysqlSnapshot(url: string, timeoutMs: number): Promise<Snapshot> {
  const login = await mysqlLogin(new URL(url));
  // The driver's own destroy only half closes its socket, which a server that hangs would then keep open.
  const socket = connect({ host: login.host, port: login.port ?? 3306, noDelay: true });
  const connection = mysql.createConnection({ ...login, stream: socket, connectTimeout: timeoutMs });
  const lost = new Promise<never>((_, reject) => connection.on("error", reject));
  lost.catch(() => {});
  const run = async (sql: string): Promise<mysql.RowDataPacket[]> =>
    (await Promise.race([connection.promise().query<mysql.RowDataPacket[]>(sql), lost]))[0];
  return {
    async begin(): Promise<void> {
      const [server] = await run("select version() as version");
      const limit = /mariadb/i.test(server?.version)
        ? `max_statement_time = ${timeoutMs / 1000}`
        : `max_execution_time = ${timeoutMs}`;
      // By default || means OR, so 't' || id would be 1 in every row, and all customers would share that tenant.
      await run(`set session sql_mode = concat_ws(',', nullif(@@sql_mode, ''), 'PIPES_AS_CONCAT'), ${limit}`);
      // For the session, as a statement such as DROP TABLE first ends the transaction.
      await run("set session transaction isolation level repeatable read, read only");
      await run("start transaction with consistent snapshot");
    },
    select: (sql) => Promise.race([select(connection, sql), lost]),
    async end(): Promise<void> {
      await run("rollback");
      await connection.promise().end();
    },
    destroy(): void {
      connection.destroy();
      socket.destroy();
    },
  };
}

function select(connection: mysql.Connection, sql: string): Promise<Result> {
  const result = new Result();
  let fields: readonly mysql.FieldPacket[] = [];
  return new Promise((resolve, reject) => {
    connection
      .query({ sql, rowsAsArray: true, typeCast: (field) => field.buffer() })
      .on("error", reject)
      .on("fields", (given: mysql.FieldPacket[] | undefined) => {
        fields = given ?? fields;
        // The server takes the padding off a CHAR(n) itself.
        result.columns = fields.map(({ name }) => ({ name, padded: false }));
      })
      .on("result", (row: unknown) => {
        try {
          if (Array.isArray(row)) result.add(fields.map((field, at) => cellOf(row[at], field)));
        } catch (error) {
          reject(error);
        }
      })
      .on("end", () => resolve(result));
  });
}

function cellOf(bytes: Buffer | null, { columnType, characterSet, flags }: mysql.FieldPacket): Cell {
  if (bytes === null) return null;
  if (columnType === BIT) return BigInt(`0x0${bytes.toString("hex")}`).toString();
  if (STRINGS.has(columnType)) return characterSet === BINARY_CHARSET ? Buffer.from(bytes) : bytes.toString();
  // An event has the number 7 where a ZEROFILL column prints 007.
  return Number(flags) & ZEROFILL_FLAG ? bytes.toString().replace(/^0+(?=\d)/, "") : bytes.toString();
}
