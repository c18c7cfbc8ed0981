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

export function problemsOfServer(server: Server): string[] {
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
  ].filter((problem) => problem !== false);
}

function problemOfKey(table: Definition): string | false {
  const { rowKey, columns, uniqueKeys, isPartitioned } = table;
  const unknown = rowKey.find((name) => !columns.some((one) => one.name === name));
  if (unknown !== undefined) return `It has no column ${unknown}. Correct its key.`;
  const generated = columns.find(({ name, expression }) => expression !== null && rowKey.includes(name));
  if (generated) return `${generated.name} is generated, so its deletes do not carry it. Give the table another key.`;
  if (table.isDeferrable) return DEFERRABLE;
  const key = rowKey.map(identifier).join(", ");
  if (isPartitioned && table.key.length === 0) {
    return "It has no primary key, so a new partition would have no replica identity, and the application's updates there would fail. Add one.";
  }
  if (pageKeyOf(table) === undefined)
    return `It has no unique key to be read by. Run: ALTER TABLE ${sqlName(table)} ADD PRIMARY KEY (${key});`;
  // Every unique key of a partitioned table has the partition's column, so none can vouch for a key that leaves that out.
  if (!isPartitioned && !uniqueKeys.some((one) => one.columns.every((column) => rowKey.includes(column)))) {
    return `Two rows could share its key. Correct the key, or make it NOT NULL and run: CREATE UNIQUE INDEX CONCURRENTLY ON ${sqlName(table)} (${key});`;
  }
  const unlogged = unloggedColumns(table, rowKey);
  // Once a table with no identity at all is published, the server refuses the application's updates and deletes.
  return unlogged.length > 0 && `Its deletes do not carry ${unlogged.join(", ")}. Run: ${identityCure(table, rowKey)}`;
}

function problemOfGenerated({ version }: Server, { columns, ruleColumns, leaves }: Definition): string | false {
  const generated = columns.filter(({ expression }) => expression !== null);
  // With several inputs, one may change while the log leaves another out. The value is then unknown for a while.
  const unsure = generated.find(({ name, inputs }) => ruleColumns.includes(name) && (inputs ?? []).length > 1);
  if (unsure)
    return `Its rules read ${unsure.name}, which is generated from several columns. Make it an ordinary column.`;
  return (
    version >= 18 &&
    generated.length > 0 &&
    leaves.some(({ logsWholeRows }) => logsWholeRows) &&
    "It has a generated column and REPLICA IDENTITY FULL, so once published, the server would refuse its updates. Give it another identity."
  );
}

function problemsOfTable(server: Server, table: Definition): string[] {
  const { name, user } = server;
  const role = identifier(user);
  return [
    table.root !== null && `It is a partition. Configure ${table.root} in its place.`,
    table.leaves.some(({ isLogged }) => !isLogged) &&
      `It, or a partition of it, is unlogged or foreign, so the log lacks its changes. Run: ALTER TABLE ${sqlName(table)} SET LOGGED;`,
    problemOfKey(table),
    problemOfGenerated(server, table),
    !table.isReadable &&
      `${user} may not read it. Run: GRANT USAGE ON SCHEMA ${identifier(table.schema)} TO ${role}; GRANT SELECT ON ${sqlName(table)} TO ${role};`,
    table.hasRowSecurity && `Row security would hide rows from ${user}. Run: ALTER ROLE ${role} BYPASSRLS;`,
    table.membership?.isFiltered === true &&
      `The publication leaves some of its rows or columns out. Run: ALTER PUBLICATION "${name}" DROP TABLE ${sqlName(table)};`,
  ].filter((problem) => problem !== false);
}

/** Of these tables, those that are not published and that the user may not publish. */
function leftToOwner(server: Server, tables: readonly Definition[]): Definition[] {
  const mayPublish = server.publication?.isOwned ?? server.mayCreate;
  const missing = unpublished(tables);
  // A publication that the user made could not take the other tables later.
  if (server.publication === null && missing.some(({ isOwned }) => !isOwned)) return missing;
  return missing.filter(({ isOwned }) => !mayPublish || !isOwned);
}

function ambiguity(schemas: readonly string[]): string {
  return `It is in the schemas ${schemas.join(" and ")}. Set its schema to one.`;
}

/** Why each table that the database has cannot be followed, of those that cannot. */
export function problemsByTable(server: Server, { definitions, ambiguous }: Catalog): Map<string, string> {
  const problems = new Map([...ambiguous].map(([name, schemas]) => [name, ambiguity(schemas)]));
  for (const [name, table] of definitions) {
    const own = problemsOfTable(server, table);
    if (leftToOwner(server, [table]).length > 0) own.push(`Have its owner run: ${publishing(server, [table])}`);
    if (own.length > 0) problems.set(name, own.join(" "));
  }
  return problems;
}

export function problemsOfTables(server: Server, { definitions, ambiguous }: Catalog): string[] {
  const tables = [...definitions.values()];
  const problems = [
    ...[...ambiguous].map(([name, schemas]) => `${name}: ${ambiguity(schemas)}`),
    ...tables.flatMap((table) => problemsOfTable(server, table).map((one) => `${table.schema}.${table.name}: ${one}`)),
  ];
  if (tables.length + ambiguous.size === 0) {
    return [`The database ${server.database} has none of the tables. Check url, and each table's schema.`];
  }
  const left = leftToOwner(server, tables);
  if (left.length === 0) return problems;
  const when = problems.length > 0 ? "Once the rest is mended, run" : "Run";
  return [
    ...problems,
    `${server.user} may not publish the tables. ${when} as their owner: ${publishing(server, left)}`,
  ];
}
