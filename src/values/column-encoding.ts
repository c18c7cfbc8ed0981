import { parseDeclaredType } from "./declared-type.js";
import { type Encoding, encodingOf } from "./encoding.js";
import { type FieldSchema, HASHED } from "./shape.js";

type Kind = Encoding["kind"];

/**
 * Within each group, one source column can arrive as any of the kinds, depending on the connector and its settings.
 * Only the wrapper knows which it is in a given event, so the wrapper stands.
 */
const AGREEING: readonly (readonly Kind[])[] = [
  ["integer", "unsigned", "float", "decimal"],
  ["integer", "boolean"],
  ["boolean", "bits"],
  ["bits", "bytes"],
  ["bytes", "text"],
  ["date", "timestamp", "timestamptz"],
  ["time", "timetz", "interval"],
  ["interval", "text", "struct"],
  ["json", "struct", "array"],
];

/** Source types, as `column.propagate.source.type` adds them, that say more than the wrapper's own type. */
const SOURCE_TYPES: readonly (readonly [RegExp, Kind, Encoding])[] = [
  [/^bigint unsigned\b/i, "integer", { kind: "unsigned" }],
  [/^bool(ean)?$/i, "integer", { kind: "boolean" }],
  [/^(decimal|numeric)\b/i, "text", { kind: "decimal", text: "digits" }],
];

/**
 * How a column's values are written, from its field in the schema wrapper and its type under `columns`. Either may be
 * absent. Where the two conflict, this is the wrapper's encoding, and `conflictOf` says so.
 */
export function columnEncoding(field: FieldSchema | undefined, declaration: string | undefined): Encoding {
  const declared = declaredFor(field, declaration);
  if (field === undefined) return declared ?? { kind: "untyped" };
  return (declared && combine(field, declared)) ?? bySourceType(field);
}

/** Names both types, if no column can have both. The words follow the column's name. */
export function conflictOf(field: FieldSchema | undefined, declaration: string | undefined): string | undefined {
  const declared = declaredFor(field, declaration);
  if (field === undefined || declared === undefined || combine(field, declared) !== undefined) return undefined;
  return `is ${typeName(field).slice(0, 200)} in the schema wrapper, but ${declaration} under columns`;
}

/** Bytes in a string are hex or base64, by a setting of Debezium's. Unless the declaration names one, they stay text. */
function declaredFor(field: FieldSchema | undefined, declaration: string = ""): Encoding | undefined {
  if (field?.name === HASHED) return undefined;
  const declared = parseDeclaredType(declaration);
  const items = declared?.kind === "array" ? declared.items : declared;
  const isString = (field?.items ?? field)?.type === "string";
  return items?.kind === "bytes" && isString && !/base64|hex/i.test(declaration) ? undefined : declared;
}

function typeName({ type, name, items }: FieldSchema): string {
  return type === "array" && items ? `${typeName(items)}[]` : (name ?? type);
}

function bySourceType(field: FieldSchema): Encoding {
  const sent = encodingOf(field);
  const sourceType = field.parameters?.["__debezium.source.column.type"] ?? "";
  return SOURCE_TYPES.find(([pattern, kind]) => kind === sent.kind && pattern.test(sourceType))?.[2] ?? sent;
}

/** Undefined for a conflict. */
function combine(field: FieldSchema, declared: Encoding): Encoding | undefined {
  const sent = encodingOf(field);
  if (sent.kind === "untyped") return declared;
  if (sent.kind === "array" && declared.kind === "array" && field.items) {
    const items = combine(field.items, declared.items);
    return items && { kind: "array", items };
  }
  if (declared.kind === "text" && field.type === "string") return sent;
  const agrees =
    declared.kind === sent.kind ||
    declared.kind === "struct" ||
    AGREEING.some((kinds) => kinds.includes(sent.kind) && kinds.includes(declared.kind));
  return refine(field, sent, declared) ?? (agrees ? bySourceType(field) : undefined);
}

/** A bare number, string or run of bytes leaves open what it stands for, and the declaration may say. */
function refine(field: FieldSchema, sent: Encoding, declared: Encoding): Encoding | undefined {
  const declaredIf = (...kinds: Kind[]): Encoding | undefined => (kinds.includes(declared.kind) ? declared : undefined);
  switch (sent.kind) {
    case "integer":
      // A named number, such as a year, is no count of days or seconds.
      if (field.name !== undefined) return undefined;
      return declaredIf("unsigned", "boolean", "date", "time", "timestamp", "interval");
    case "text":
      // The wrapper would have called base64 `bytes`, so a decimal in a string is its digits.
      if (declared.kind === "decimal") return { ...declared, text: "digits" };
      if (declared.kind === "unsigned") return { kind: "decimal", precision: 20, scale: 0, text: "digits" };
      // With decimal.handling.mode=string, a NUMERIC column is a string, whatever number it was declared as.
      if (declared.kind === "integer" || declared.kind === "float") return { kind: "decimal", text: "digits" };
      return declaredIf("uuid", "json", "bytes", "date", "time", "timetz", "timestamp", "timestamptz");
    case "bytes":
      if (declared.kind === "decimal" && declared.scale !== undefined) return { ...declared, text: "base64" };
      return declaredIf("uuid", "bits", "unsigned");
    default:
      return undefined;
  }
}
