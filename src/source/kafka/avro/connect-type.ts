import type avsc from "avsc";
import { MAX_DEPTH } from "../../../base/limits.js";
import { isObject, type Json, type JsonObject } from "../../../values/json.js";
import { columnNames } from "./column-names.js";
import type { Parsed } from "./parse.js";

export interface Field {
  readonly name: string;
  readonly type: ConnectType;
}

/** How a value that is not null is encoded. */
export type Form =
  | { readonly kind: "boolean" | "int" | "long" | "float" | "double" | "string" | "bytes" }
  | { readonly kind: "fixed"; readonly size: number }
  | { readonly kind: "enum"; readonly symbols: readonly string[] }
  | { readonly kind: "array"; readonly items: ConnectType }
  | { readonly kind: "map"; readonly keys: ConnectType; readonly values: ConnectType }
  | { readonly kind: "record"; readonly fields: readonly Field[] }
  /** Connect has no unions. One of several types is a struct with a field for each, of which one is set. */
  | { readonly kind: "choice"; readonly fields: readonly Field[] };

/** A Kafka Connect type, and how Avro encodes it. */
export interface ConnectType {
  readonly form: Form;
  /** Set if a union's index comes first. For each index, whether it stands for null. */
  readonly nulls?: readonly boolean[];
  /** Connect's annotations, without their prefix: `type`, `name`, `version`, `doc`, `parameters` and `default`. */
  readonly notes: JsonObject;
}

/** Each level takes up to two of the schema wrapper's. A type that contains itself ends here too. */
const MAX_LEVELS = MAX_DEPTH / 2 - 2;
/** A named type is written out at each use, so a short schema can stand for a vast one. */
const MAX_TYPES = 50_000;

const STRING: ConnectType = { form: { kind: "string" }, notes: {} };
const CONNECT = "org.apache.kafka.connect.data";
const LOGICAL_NAMES: ReadonlyMap<Json | undefined, string> = new Map([
  ["decimal", `${CONNECT}.Decimal`],
  ["date", `${CONNECT}.Date`],
  ["time-millis", `${CONNECT}.Time`],
  ["timestamp-millis", `${CONNECT}.Timestamp`],
  ["time-micros", "io.debezium.time.MicroTime"],
  ["timestamp-micros", "io.debezium.time.MicroTimestamp"],
]);

export function isOptional({ nulls }: ConnectType): boolean {
  return nulls?.includes(true) ?? false;
}

/** Avro's own logical types stand in where a producer has left Connect's annotations out. */
function notesOf(definition: JsonObject): JsonObject {
  const notes: JsonObject = Object.fromEntries(
    Object.entries(definition).flatMap(([key, value]) => (key.startsWith("connect.") ? [[key.slice(8), value]] : [])),
  );
  const { logicalType, scale = 0, precision } = definition;
  const name = LOGICAL_NAMES.get(logicalType);
  if (notes.name !== undefined || name === undefined) return notes;
  if (logicalType !== "decimal") return { ...notes, name };
  const digits: JsonObject = precision === undefined ? {} : { "connect.decimal.precision": `${precision}` };
  return { ...notes, name, parameters: { scale: `${scale}`, ...digits } };
}

function originalName({ notes: { parameters } }: ConnectType): string | undefined {
  const name = isObject(parameters) ? parameters["__debezium.source.column.name"] : undefined;
  return typeof name === "string" ? name : undefined;
}

/** Undoes what Connect's Avro converters do to a schema. Throws if no Connect schema matches it. */
export function connectTypeOf({ root, definitionOf }: Parsed): ConnectType {
  let types = 0;

  function convert(type: avsc.Type, level: number): ConnectType {
    if (level > MAX_LEVELS) throw new Error(`it contains itself, or is nested deeper than ${MAX_LEVELS} levels`);
    if (++types > MAX_TYPES) throw new Error(`it stands for more than ${MAX_TYPES} types`);
    if (!type.typeName.startsWith("union")) return { form: formOf(type, level), notes: notesOf(definitionOf(type)) };
    const all = (type as avsc.types.WrappedUnionType).types;
    const nulls = all.map(({ typeName }) => typeName === "null");
    const branches = all.filter((_, index) => !nulls[index]);
    if (branches.length <= 1) return { ...convert(branches[0] ?? (all[0] as avsc.Type), level), nulls };
    const fields = branches.map((branch) => ({
      name: branch.branchName?.split(".").at(-1) ?? "",
      type: convert(branch, level + 1),
    }));
    return { form: { kind: "choice", fields }, nulls, notes: { name: "io.confluent.connect.avro.Union" } };
  }

  function formOf(type: avsc.Type, level: number): Form {
    const kind = type.typeName;
    switch (kind) {
      case "boolean":
      case "int":
      case "long":
      case "float":
      case "double":
      case "string":
      case "bytes":
        return { kind };
      case "fixed":
        return { kind, size: (type as avsc.types.FixedType).size };
      case "enum":
        return { kind, symbols: (type as avsc.types.EnumType).symbols };
      case "map":
        return { kind, keys: STRING, values: convert((type as avsc.types.MapType).valuesType as avsc.Type, level + 1) };
      case "array":
        return arrayOf((type as avsc.types.ArrayType).itemsType, level);
      case "record":
        return { kind, fields: fieldsOf(type as avsc.types.RecordType, level) };
      default:
        throw new Error(`Kafka Connect has no type like its ${kind}`);
    }
  }

  /** Avro's maps have only text for keys, so Connect's others become arrays of entries. The bytes are alike. */
  function arrayOf(itemsType: avsc.Type, level: number): Form {
    const items = convert(itemsType, level + 1);
    const isEntry = items.notes["internal.type"] === "MapEntry" || itemsType.name?.endsWith(".avro.MapEntry");
    const [key, value, ...more] = isEntry && items.form.kind === "record" ? items.form.fields : [];
    return key && value && more.length === 0
      ? { kind: "map", keys: key.type, values: value.type }
      : { kind: "array", items };
  }

  function fieldsOf(record: avsc.types.RecordType, level: number): Field[] {
    const written = definitionOf(record).fields;
    const fields = record.fields.map(({ name, type: fieldType }, index) => {
      const type = convert(fieldType, level + 1);
      const field = Array.isArray(written) ? written[index] : undefined;
      const notes = { default: (isObject(field) ? field.default : null) ?? null, ...type.notes };
      return { name, original: originalName(type), type: { ...type, notes } };
    });
    const names = columnNames(fields);
    return fields.map(({ name, type }, index) => ({ name: names[index] ?? name, type }));
  }

  return convert(root, 0);
}
