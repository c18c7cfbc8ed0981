import pg from "pg";
import { postgresLogin } from "../../base/postgres-login.js";
import { type Cell, Result, type Snapshot } from "./result.js";

const PAGE_ROWS = 5000;
const { BYTEA, BPCHAR } = pg.types.builtins;
const types = {
  getTypeParser:
    (oid: number) =>
    (text: string): Cell =>
      oid === BYTEA ? Buffer.from(text.slice(2), "hex") : text,
} as pg.CustomTypesConfig;

export function postgresSnapshot(url: string, timeoutMs: number): Snapshot {
  const client = new pg.Client({ application_name: "tenant-cdc registry", ...postgresLogin(url), types });
  // A lost connection also fails the query that is waiting, which reports it.
  client.on("error", () => {});
  // The extended protocol takes one statement, so a query cannot end the transaction and go on outside it.
  const runOne = (text: string): Promise<pg.QueryArrayResult<Cell[]>> => {
    const config = { text, rowMode: "array", queryMode: "extended" } as const;
    return client.query(config);
  };
  return {
    async begin(): Promise<void> {
      await client.connect();
      await client.query(`begin isolation level repeatable read read only;
        set local statement_timeout = ${timeoutMs}; set local idle_in_transaction_session_timeout = ${timeoutMs};
        set local bytea_output = hex; set local cursor_tuple_fraction = 1`);
    },
    async select(sql: string): Promise<Result> {
      const result = new Result();
      await runOne(`declare registry_rows no scroll cursor for ${sql}`);
      for (let more = true; more; ) {
        const { fields, rows } = await runOne(`fetch forward ${PAGE_ROWS} from registry_rows`);
        result.columns = fields.map(({ name, dataTypeID }) => ({ name, padded: dataTypeID === BPCHAR }));
        for (const row of rows) result.add(row);
        more = rows.length === PAGE_ROWS;
      }
      await runOne("close registry_rows");
      return result;
    },
    async end(): Promise<void> {
      await client.query("rollback");
      await client.end();
    },
    destroy: () => void client.connection.stream.destroy(),
  };
}
