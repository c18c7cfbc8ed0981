import { MAX_COLUMNS, MAX_DEPTH } from "../base/limits.js";
import type { AccountRule } from "../config/fields.js";
import type { Table, Tables } from "../config/tables.js";
import { UNCHANGED } from "../model/link.js";
import type { Message } from "../model/message.js";
import type { Problem, QuarantineReason } from "../model/problem.js";
import { Digits, endOfContainer, isObject, type JsonObject, member, parseExact, TOO_DEEP } from "../values/json.js";
import { storable } from "../values/key.js";
import { hashKey, sameKey } from "../values/key-value.js";
import { isPlaceholder } from "../values/placeholder.js";
import { type ChangeEnvelope, envelopeOf } from "./envelope.js";
import type { Decoded, Rejected } from "./event.js";
import { identityOf, keyOf, spellingOf } from "./identity.js";
import { type KeyTypes, keyTypesOf } from "./key-types.js";
import { candidatesOf, leavesOutOwnership, placeOf, storeOf } from "./place.js";
import { signalOf } from "./signal.js";
import { homeOf, type IgnoredTables, problemOfUnlisted } from "./table-names.js";
import { readWrapper } from "./wrapper.js";

/** The part of the configuration that decides what a source's messages mean. */
export interface DecodeRules {
  readonly account: AccountRule | undefined;
  readonly tables: Tables;
  /** Tables that have left the configuration. Their events are held, but still tell which stored rows are outdated. */
  readonly formerTables: Tables;
  readonly ignoreTables: IgnoredTables;
}

export const IGNORED: Decoded = { kind: "ignored" };

/** Turns a message into an event. Pure, and no input makes it throw. */
export function decode(message: Message, rules: DecodeRules): Decoded {
  const envelope = envelopeOf(message, accountField(rules.account));
  if (envelope.kind === "change") return decodeChange(envelope, message, rules);
  if (envelope.kind === "invalid") return unreadable(envelope.problem, message, rules, envelope.outlined);
  if (envelope.kind === "ignored") return envelope;
  // Kafka's own tombstone has no body at all. The text "null" beside a key is a delete that flattening emptied.
  return message.key === undefined ? IGNORED : unreadable({ code: "flattened_delete" }, message, rules);
}

function unreadable(problem: Problem, message: Message, rules: DecodeRules, outlined?: ChangeEnvelope): Rejected {
  const account = accountOf(rules.account, outlined?.source ?? {}, message.attributes);
  if (outlined === undefined) return { kind: "rejected", reason: "invalid_message", problem, account, table: null };
  const table = String(outlined.source.table);
  return reject(
    "invalid_message",
    problem,
    outlined,
    account,
    rules.tables.get(table) ?? rules.formerTables.get(table),
  );
}

function decodeChange(envelope: ChangeEnvelope, message: Message, rules: DecodeRules): Decoded {
  const { op, source, row, before, image, shape } = envelope;
  const attributes = envelope.attributes ? { ...message.attributes, ...envelope.attributes } : message.attributes;
  const account = accountOf(rules.account, source, attributes);
  const { table } = source;
  if (typeof table !== "string") return reject("invalid_message", { code: "no_table" }, envelope, account);
  const home = homeOf(source);
  const { database, schema } = home;
  const config = rules.tables.get(table);
  if (rules.ignoreTables.names(home, table) || (!config && rules.ignoreTables.matches(home, table))) {
    const signal = signalOf(envelope, account);
    return signal === undefined ? IGNORED : { kind: "ignored", signal };
  }
  if (config === undefined) {
    return reject(
      "unknown_table",
      problemOfUnlisted(table, rules.tables),
      envelope,
      account,
      rules.formerTables.get(table),
    );
  }
  if (account === null) {
    const problem: Problem = { code: "no_account", rule: JSON.stringify(rules.account) };
    return reject("missing_account_mapping", problem, envelope, account, config);
  }
  const invalid = (problem: Problem): Rejected => reject("invalid_message", problem, envelope, account, config);
  const { version, position, ordinal, marker } = envelope.coordinates;
  const logRecord = op === "d" && isPlainDelete(message) ? null : envelope.coordinates.logRecord;
  if (op === "t") {
    return { kind: "truncate", op, account, database, schema, table, version, position, logRecord, ordinal, marker };
  }

  const key = (row && keyOf(row, config.key, config, shape)) ?? (op === "d" ? recordKey(message.key, config) : null);
  if (key === null) return invalid({ code: "no_key", table, key: config.key });
  const keyHash = hashKey(key);
  const types = keyTypesOf(config, shape);
  const spelling = row === null ? 0 : spellingOf(row, config, key);
  if (op === "d") {
    // biome-ignore format: one field a line would hide what differs from an upsert
    return {
      kind: "delete", op, account, database, schema, table, version, position, logRecord, ordinal, marker,
      key, keyHash, types, spelling, before: row, shape,
    };
  }
  if (row === null || image === null) return invalid({ code: "no_row" });

  const columns = columnsOf(row, config);
  if (columns.length > MAX_COLUMNS) return invalid({ code: "too_wide" });
  let hasPlaceholders = false;
  for (const column in row) hasPlaceholders ||= isPlaceholder(row[column]);
  if (hasPlaceholders && hasPlaceholderKey(row, config)) return invalid({ code: "placeholder_key", table });
  const reading = { row, table: config, shape, types };
  const place = placeOf(reading);
  const column = place.link !== UNCHANGED && place.link.kind === "unknown" ? place.link.column : undefined;
  if (column !== undefined) {
    if (storeOf(reading) === false) return invalid({ code: "unreadable_store", column: `${config.store}` });
    // Correcting the declared type then replays the event.
    const isMisfit = config.columns.has(column) && identityOf(row, column, config, shape) === undefined;
    if (isMisfit) return invalid({ code: "misfit", column });
  }
  // biome-ignore format: as above
  return {
    kind: "upsert", op, account, database, schema, table, version, position, logRecord, ordinal, marker,
    key, keyHash, types, spelling, before, shape,
    place, candidates: hasPlaceholders && leavesOutOwnership(reading) ? candidatesOf(reading) : undefined,
    image, hasPlaceholders, columns, formerKey: formerKeyOf(envelope, key, config, types),
  };
}

function hasPlaceholderKey(row: JsonObject, table: Table): boolean {
  return table.key.some((column) => isPlaceholder(member(row, column)));
}

/** Debezium makes a delete and a create only of a change to the primary key, and `key` may name other columns. */
function formerKeyOf({ before, shape }: ChangeEnvelope, key: string, table: Table, types: KeyTypes): string | null {
  const former = before === null || hasPlaceholderKey(before, table) ? null : keyOf(before, table.key, table, shape);
  return former === null || sameKey(former, key, types.key) ? null : former;
}

/**
 * Whether Debezium's headers show that a delete is not half of a key change. Its position cannot: in a compressed MySQL
 * transaction, a delete shares that with any insert that follows.
 */
function isPlainDelete({ attributes }: Message): boolean {
  if (attributes === undefined || "__debezium.newkey" in attributes) return false;
  return Object.keys(attributes).some((name) => name.startsWith("__debezium."));
}

const lastColumns = new WeakMap<Table, readonly string[]>();

function columnsOf(row: JsonObject, table: Table): readonly string[] {
  const last = lastColumns.get(table) ?? [];
  let count = 0;
  let same = true;
  for (const column in row) same &&= last[count++] === column;
  if (same && count === last.length) return last;
  const columns = Object.keys(row);
  lastColumns.set(table, columns);
  return columns;
}

function reject(
  reason: QuarantineReason,
  problem: Problem,
  envelope: ChangeEnvelope,
  account: string | null,
  config?: Table,
): Rejected {
  const { op, source, coordinates, row, shape } = envelope;
  const types = config && keyTypesOf(config, shape);
  const key = config && row && keyOf(row, config.key, config, shape);
  const place = types && row && op !== "d" ? placeOf({ row, table: config, shape, types }) : undefined;
  return {
    kind: "rejected",
    reason,
    problem,
    account,
    ...homeOf(source),
    table: typeof source.table === "string" ? storable(source.table) : null,
    place,
    key,
    formerKey: types && key && formerKeyOf(envelope, key, config, types),
    types,
    op,
    version: coordinates.version,
    logRecord: coordinates.logRecord,
    marker: coordinates.marker,
  };
}

const FIELDS = new Map<string, string>();

/** Remembered, as a name that is cut afresh for each event makes a slow property key. */
function accountField(rule: AccountRule | undefined): string | undefined {
  if (rule === undefined || !("field" in rule)) return undefined;
  if (!FIELDS.has(rule.field)) FIELDS.set(rule.field, rule.field.slice("source.".length));
  return FIELDS.get(rule.field);
}

export function accountOf(rule: AccountRule | undefined, source: JsonObject, attributes?: JsonObject): string | null {
  if (rule === undefined) return "";
  if ("value" in rule) return storable(rule.value);
  const value = "field" in rule ? member(source, accountField(rule) ?? "") : member(attributes ?? {}, rule.attribute);
  if (typeof value === "number" || value instanceof Digits) return value instanceof Digits ? value.text : String(value);
  return typeof value === "string" && value !== "" ? storable(value) : null;
}

/** A delete with no `before` is still named by its Kafka key. */
function recordKey(text: string | undefined, config: Table): string | null {
  if (text === undefined || endOfContainer(text, 0, MAX_DEPTH) === TOO_DEEP) return null;
  try {
    const key = parseExact(text);
    if (!isObject(key)) return null;
    if (!isObject(key.payload)) return keyOf(key, config.key, config, null);
    return keyOf(key.payload, config.key, config, readWrapper(key.schema).flattened);
  } catch {
    return null;
  }
}
