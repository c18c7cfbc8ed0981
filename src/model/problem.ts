import { MAX_COLUMNS, MAX_DEPTH, MAX_MESSAGE_BYTES } from "../base/limits.js";

export const QUARANTINE_REASONS = [
  "missing_account_mapping",
  "missing_store_mapping",
  "ambiguous_mapping",
  "missing_store",
  "invalid_message",
  "unknown_table",
  "position_regressed",
  "unknown_order",
  "before_retention",
] as const;

export type QuarantineReason = (typeof QUARANTINE_REASONS)[number];

/** The broad kind of a problem, by which operators select held events. */
export type Reason = QuarantineReason | "missing_parent";

type Texts<Name extends string> = Readonly<Record<Name, string>>;
type Lists<Name extends string> = Readonly<Record<Name, readonly string[]>>;

const MEGABYTES = MAX_MESSAGE_BYTES / 2 ** 20;
const APART = "give each its own account, with account: { field: source.db } or source.schema";
const FLATTENING_SETTINGS =
  "Remove the flattening transform, or give it delete.tombstone.handling.mode=rewrite and " +
  "add.fields=op,db,schema,table,name,snapshot,source.ts_ms with lsn,sequence (PostgreSQL) or file,pos,row (MySQL)";
const SNAPSHOT_AGAIN = "A replay cannot read it. If it was a change, snapshot its table again";
const unlisted = (table: string): string => `table ${table} is in neither tables nor ignore_tables`;

/**
 * Every problem that can hold an event: its code, its fields and its words. The code and the fields are stored and
 * compared. The words are made only to be shown, so they can change freely. None quotes a message, as they are shown
 * without it.
 */
const WORDS = {
  // The message cannot be used.
  too_large: (): string =>
    `larger than the limit of ${MEGABYTES} MB. Leave the large column out with column.exclude.list`,
  too_large_in_file: (): string =>
    `the message is over the limit of ${MEGABYTES} MB. Its body stays in the file, so keep that. ` +
    "Leave the large column out with Debezium's column.exclude.list",
  too_large_in_topic: (): string =>
    `the value is over the limit of ${MEGABYTES} MB. It is still in the topic. ` +
    "Leave the large column out with column.exclude.list, and snapshot the row again",
  too_deep: (): string => `nested deeper than ${MAX_DEPTH} levels`,
  too_wide: (): string => `has more than ${MAX_COLUMNS} columns. Leave some out with column.exclude.list`,
  not_utf8_in_file: (): string => "the message is not UTF-8. Convert it to UTF-8 and add it in a new file",
  not_utf8_in_topic: (): string =>
    "the value is neither UTF-8 text nor Avro that starts with a schema id. Use JsonConverter, or Confluent's Avro format",
  avro_without_registry: (): string => `the value is Avro, and the source has no schema_registry. ${SNAPSHOT_AGAIN}`,
  avro_unknown_schema: ({ schema }: Texts<"schema">): string =>
    `the schema registry has no schema ${schema}. ${SNAPSHOT_AGAIN}`,
  avro_unusable_schema: ({ schema, why }: Texts<"schema" | "why">): string =>
    `schema ${schema} is of no use, as ${why}. ${SNAPSHOT_AGAIN}`,
  avro_mismatch: ({ schema, how }: Texts<"schema" | "how">): string =>
    `the value does not fit schema ${schema}, as ${how}. ${SNAPSHOT_AGAIN}`,
  not_json: (): string => "not JSON. Each message must be one whole event from Debezium's JsonConverter",
  not_an_object: (): string => "not a JSON object. Each message must be one Debezium event",
  not_debezium: (): string => `not a Debezium event, or flattened with no operation. ${FLATTENING_SETTINGS}`,
  s3_pointer: (): string => "a pointer to a body in S3. Send the event itself",
  mongodb: (): string =>
    "a MongoDB event. Only the events of Debezium's relational connectors can be read, so take it out of this stream",
  cloud_event: (): string =>
    "a CloudEvent. Set value.converter=org.apache.kafka.connect.json.JsonConverter in Debezium",
  other_producer: ({ producer }: Texts<"producer">): string =>
    `a ${producer} event. Only Debezium's can be read, so capture the database with Debezium's MySQL connector`,
  flattened_delete: (): string =>
    "a flattened delete with no row. Set delete.tombstone.handling.mode=rewrite on Debezium's flattening transform",
  flattened_without: ({ part }: Texts<"part">): string => `flattened with no ${part}. ${FLATTENING_SETTINGS}`,
  unknown_op: (): string => "has an op other than c, r, u, d, t or m",
  no_table: (): string => "has no source.table",
  no_row: (): string => "has no row",
  no_key: ({ table, key }: Texts<"table"> & Lists<"key">): string =>
    `has no value for the key of ${table} (${key.join(", ")}). Check that it is the primary key, and any type under columns`,
  placeholder_key: ({ table }: Texts<"table">): string =>
    `has a placeholder for its key. Give ${table} REPLICA IDENTITY FULL`,
  unreadable_store: ({ column }: Texts<"column">): string => `${column} holds neither text nor a number of its type`,
  misfit: ({ column }: Texts<"column">): string => `${column} does not fit its type. Correct that under columns`,

  // Its table is not one that is routed.
  unlisted_table: ({ table }: Texts<"table">): string => unlisted(table),
  unlisted_partition: ({ table, root }: Texts<"table" | "root">): string =>
    `${unlisted(table)}. If it is a partition of ${root}, set publish.via.partition.root=true in Debezium and snapshot ${root}`,
  unlisted_copy: ({ table, ending }: Texts<"table" | "ending">): string =>
    `${unlisted(table)}. For the copies of an online schema change, ignore "_*_${ending}"`,
  listed_and_ignored: ({ seen, table }: Texts<"seen" | "table">): string =>
    `${seen} fits a pattern under ignore_tables, and ${table} is under tables. Give ${table} its schema`,
  other_database: ({ seen, database }: Texts<"seen" | "database">): string =>
    `${seen} is not in the database ${database}. To read both databases, ${APART}. ` +
    `If it is the same database, renamed, say so under the source's moved. Otherwise put ${seen} under ignore_tables`,
  other_schema: ({ seen, schemas }: Texts<"seen"> & Lists<"schemas">): string =>
    `${seen} is not in the schema ${schemas.join(" or ")}. To read both, as for shards, ${APART}. ` +
    `If it is the same table, moved, say so under the source's moved. Otherwise put ${seen} under ignore_tables`,
  namesake: ({ seen, table }: Texts<"seen" | "table">): string =>
    `${seen} may be another table than the ${table} of its other listed schemas. To read both, ` +
    `as for shards, ${APART}. If the table really moved, say so under the source's moved`,

  // It cannot be put in order.
  regressed: (): string => "source positions went back while commit times went on, as after a failover",
  may_repeat: (): string => "would move its row, and nothing shows whether it is new or has come before",
  before_retention: (): string =>
    "older than deleted rows whose records have expired under retain, so it may be of a row that is gone",
  unsettled: (): string => "being replayed or discarded",

  // Its row has no known owner.
  no_link: ({ table }: Texts<"table">): string => `this ${table} row has neither a store nor a parent key`,
  undecided: ({ table, column }: Texts<"table" | "column">): string =>
    `this ${table} row has no readable ${column}, on which its owner depends. Check that name in the table's rules`,
  missing_relation: ({ parent, child }: Texts<"parent" | "child">): string => `missing ${parent} relation for ${child}`,
  parent_not_received: ({ table }: Texts<"table">): string => `${table} not yet received`,
  parent_unplaced: ({ table }: Texts<"table">): string => `${table} deleted or discarded with no store`,
  key_used_again: ({ table }: Texts<"table">): string =>
    `the ${table} row that it named was deleted, and another has that key now`,
  other_spelling: ({ table }: Texts<"table">): string =>
    `the ${table} row with just this key was deleted before, so the database may have matched another spelling`,

  // Its store has no tenant.
  no_account: ({ rule }: Texts<"rule">): string => `the message lacks its declared account (${rule})`,
  account_unmapped: ({ account }: Texts<"account">): string => `account ${account} has no mapping`,
  store_unmapped: ({ store }: Texts<"store">): string => `store ${store} has no mapping`,
  mapping_inactive: ({ store }: Texts<"store">): string => `the mapping of store ${store} is inactive`,
  rival_spellings: ({ store, spellings }: Texts<"store"> & Lists<"spellings">): string =>
    `store ${store} has different owners under the spellings ${spellings.join(" and ")}`,
  rival_accounts: ({ store, accounts }: Texts<"store"> & Lists<"accounts">): string =>
    `store ${store} has different owners under the accounts "${accounts.join('", "')}", and the source declares none`,

  /** Format 1 stored only the words. The next try of the event replaces this. */
  recorded: ({ words }: Texts<"words">): string => words,
};

type Codes = keyof typeof WORDS;
type FieldsOf<Code extends Codes> = Parameters<(typeof WORDS)[Code]> extends [infer Fields] ? Fields : unknown;

export type Problem = { [Code in Codes]: { readonly code: Code } & FieldsOf<Code> }[Codes];

export function wordsFor(problem: Problem): string {
  return (WORDS[problem.code] as (fields: Problem) => string)(problem);
}

export function sameProblem(a: Problem, b: Problem): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}
