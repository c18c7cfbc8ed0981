import { type Catalog, type Definition, pageKeyOf } from "./catalog.js";
import { DEFERRABLE, identifier, identityCure, sqlName, unloggedColumns } from "./identity.js";
import { ALL_CHANGES, publishing, unpublished } from "./publication.js";
import type { Server } from "./server.js";

// What keeps a database from being read, each with the statement that mends it. A run asks before it changes anything there.

function setting(server: Server, name: string, value: string | number): string {
  return server.isRds
    ? `Set ${name === "wal_level" ? "rds.logical_replication to 1" : `${name} to ${value}`} in the parameter group, and reboot the server.`
    : `Run: ALTER SYSTEM SET ${name} = ${value}; and restart the server.`;
}

function problemsOfServer(server: Server): (string | false)[] {
  const { name, user, walLevel, maxSlots, usedSlots, slot, publication } = server;
  const grant = server.isRds
    ? `GRANT rds_replication TO ${identifier(user)};`
    : `ALTER ROLE ${identifier(user)} REPLICATION;`;
  return [
    server.isStandby && "The server is a standby. Point url at the primary.",
    walLevel !== "logical" && `wal_level is ${walLevel}. ${setting(server, "wal_level", "logical")}`,
    !server.mayReplicate && `${user} may not replicate. Run: ${grant}`,
    slot === null &&
      usedSlots >= maxSlots &&
      `No replication slot is free. ${setting(server, "max_replication_slots", maxSlots + 10)}`,
    server.maxSenders === 0 && `max_wal_senders is 0. ${setting(server, "max_wal_senders", 10)}`,
    /\*|tenant-cdc/i.test(server.synchronousStandbys) &&
      "synchronous_standby_names would take this source for a standby, and the application's commits would then wait for it. " +
        "Name the real standbys: ALTER SYSTEM SET synchronous_standby_names = 'NAME, ...'; SELECT pg_reload_conf();",
    publication?.hasAllTables === true &&
      `The publication ${name} is for all tables. Run: DROP PUBLICATION "${name}"; or give the source another slot.`,
    publication?.hasAllChanges === false &&
      `The publication ${name} leaves changes out. Run: ALTER PUBLICATION "${name}" SET ${ALL_CHANGES}; If it has been read like that, take a snapshot.`,
  ];
}

function problemOfKey(table: Definition): string | false {
  const { rowKey, columns } = table;
  const unknown = rowKey.find((name) => !columns.some((one) => one.name === name));
  if (unknown !== undefined) return `It has no column ${unknown}. Correct its key.`;
  const generated = columns.find(({ name, expression }) => expression !== null && rowKey.includes(name));
  if (generated) return `${generated.name} is generated, so its deletes do not carry it. Give the table another key.`;
  if (table.isDeferrable) return DEFERRABLE;
  if (pageKeyOf(table) === undefined) {
    return `It has no unique key to be read by. Run: ALTER TABLE ${sqlName(table)} ADD PRIMARY KEY (${rowKey.map(identifier).join(", ")});`;
  }
  const unlogged = unloggedColumns(table, rowKey);
  // Once a table with no identity at all is published, the server refuses the application's updates and deletes.
  return unlogged.length > 0 && `Its deletes do not carry ${unlogged.join(", ")}. Run: ${identityCure(table, rowKey)}`;
}

function problemsOfTable({ name, user }: Server, table: Definition): string[] {
  const role = identifier(user);
  return [
    table.root !== null && `It is a partition. Configure ${table.root} in its place.`,
    table.leaves.some(({ isLogged }) => !isLogged) &&
      `It, or a partition of it, is unlogged or foreign, so the log lacks its changes. Run: ALTER TABLE ${sqlName(table)} SET LOGGED;`,
    problemOfKey(table),
    !table.isReadable &&
      `${user} may not read it. Run: GRANT USAGE ON SCHEMA ${identifier(table.schema)} TO ${role}; GRANT SELECT ON ${sqlName(table)} TO ${role};`,
    table.hasRowSecurity && `Row security would hide rows from ${user}. Run: ALTER ROLE ${role} BYPASSRLS;`,
    table.membership?.isFiltered === true &&
      `The publication leaves some of its rows or columns out. Run: ALTER PUBLICATION "${name}" DROP TABLE ${sqlName(table)};`,
  ].flatMap((problem) => (problem ? `${table.schema}.${table.name}: ${problem}` : []));
}

/** What keeps the tables that are not published yet from being followed. */
export function problemsOfAdding(server: Server, { definitions, ambiguous }: Catalog): string[] {
  const missing = unpublished(definitions);
  const problems = [
    ...[...ambiguous].map(
      ([name, schemas]) => `${name} is in the schemas ${schemas.join(" and ")}. Set its schema to one.`,
    ),
    ...missing.flatMap((table) => problemsOfTable(server, table)),
  ];
  const mayPublish = (server.publication?.isOwned ?? server.mayCreate) && missing.every(({ isOwned }) => isOwned);
  if (missing.length === 0 || mayPublish) return problems;
  const when = problems.length > 0 ? "Once the rest is mended, run" : "Run";
  return [
    ...problems,
    `${server.user} may not publish the tables. ${when} as their owner: ${publishing(server, missing)}`,
  ];
}

export function problemsOf(server: Server, catalog: Catalog): string[] {
  const { definitions, ambiguous } = catalog;
  return [
    ...problemsOfServer(server).filter((problem) => problem !== false),
    ...(definitions.size + ambiguous.size === 0
      ? [`The database ${server.database} has none of the tables. Check url, and each table's schema.`]
      : []),
    ...[...definitions.values()].flatMap((table) => (table.membership ? problemsOfTable(server, table) : [])),
    ...problemsOfAdding(server, catalog),
  ];
}
