import { readFileSync } from "node:fs";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { carryOn, unpack } from "../../released/carry-on.js";
import { eventsOf } from "../../released/cases.js";
import { fixtureOf, linesOf } from "../../released/installation.js";
import { workspace } from "../../support/workspace.js";
import { startServers } from "./servers.js";

// The driver would read a timestamp with no zone as this machine's local time.
pg.types.setTypeParser(pg.types.builtins.TIMESTAMP, (text) => new Date(`${text}Z`));

test("what release 0.1.0 stored in PostgreSQL, with a Kafka cursor, carries on to exact tables", async () => {
  const servers = await startServers();
  onTestFinished(servers.stop);
  const space = workspace(servers.settings);
  unpack(fixtureOf("servers"), space);

  // The topic is made again with the same records at the same offsets. A broker chooses a topic's id at random, so that
  // id is the one thing replaced in what the release stored.
  const [dump, storedId] = ["databases.sql", "topic-id"].map((name) => readFileSync(space.path(name), "utf8"));
  expect(dump).toContain(storedId);
  servers.restore(dump.replaceAll(storedId, servers.topicId));
  await servers.publish(eventsOf("shop", "loaded", "waiting", "unread"));

  const select = async (sql: string, database?: string) => (await servers.postgres.query(sql, database)).rows;
  await carryOn({
    space,
    settings: servers.settings,
    send: async (source, events) =>
      source === "shop" ? servers.publish(events) : space.write(`events/${source}/3.jsonl`, linesOf(events)),
    databases: async () => (await select("select datname from pg_database")).map(({ datname }) => datname),
    async tablesOf(database) {
      const names = "select tablename from pg_tables where schemaname = 'public' and tablename !~ '^_cdc_'";
      const tables = {};
      for (const { tablename } of await select(names, database)) {
        tables[tablename] = await select(`select * from "${tablename}"`, database);
      }
      return tables;
    },
  });
});
