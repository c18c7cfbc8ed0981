import pg from "pg";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { parseConfig } from "../../../src/config/config.js";
import { openPostgresSource } from "../../../src/source/postgres/postgres.js";
import { startPostgres } from "../../servers/postgres.js";
import { Consumer, type Stream, sourceContract } from "../../source/contract.js";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let streams = 0;

beforeAll(async () => {
  postgres = await startPostgres({ fsync: "off", max_replication_slots: 40 });
});
afterAll(() => postgres?.stop());

async function newTable(): Promise<Stream> {
  const table = `notes_${++streams}`;
  const client = new pg.Client(postgres.url());
  await client.connect();
  onTestFinished(() => client.end());
  await client.query(`create table ${table} (id serial primary key, body text)`);
  const source = { type: "postgres", url: postgres.url(), slot: table } as const;
  const written = { sources: { kds: source }, tables: { [table]: { key: "id", store: { value: "one" } } } };
  const { tables } = parseConfig(JSON.stringify(written), "tenant-cdc.yaml");
  const rest = {
    tables,
    knownTables: new Set<string>(),
    once: false,
    signal: new AbortController().signal,
    requests: async () => [],
  };
  return {
    publish: async (bodies) =>
      void (await client.query(`insert into ${table} (body) select unnest($1::text[])`, [bodies])),
    open: (context) => openPostgresSource(source, { ...context, ...rest }),
    unwrap: ({ body }) => JSON.parse(body).payload.after.body,
  };
}

sourceContract("PostgreSQL, from its first snapshot on,", newTable);

sourceContract("PostgreSQL's log", async () => {
  const stream = await newTable();
  const first = await new Consumer(stream.open).restart();
  let cursor: string | null = null;
  for (let drained = false; !drained; ) {
    const chunk = await first.source.read(50);
    if (chunk.hasMoved) cursor = chunk.cursorAfter(0);
    drained = chunk.drained;
  }
  await first.close();
  return { ...stream, cursor };
});
