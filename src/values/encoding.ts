import type { FieldSchema } from "./shape.js";

export type Unit = "ms" | "us" | "ns";

export interface DecimalEncoding {
  readonly kind: "decimal";
  readonly precision?: number;
  readonly scale?: number;
  /** What a string holds. Left out where it could be either. */
  readonly text?: "base64" | "digits";
}

type Plain = "boolean" | "unsigned" | "float" | "text" | "uuid" | "date" | "timestamptz" | "timetz";

/** How a column's values are written in an event. `json` is text inside a string, and `struct` is JSON itself. */
export type Encoding =
  | { readonly kind: Plain | "json" | "struct" | "untyped" }
  | { readonly kind: "integer"; readonly bits: 16 | 32 | 64 }
  | DecimalEncoding
  | { readonly kind: "time" | "timestamp" | "interval"; readonly unit: Unit }
  | { readonly kind: "bytes"; readonly text: "base64" | "hex" }
  | { readonly kind: "bits"; readonly length?: number }
  | { readonly kind: "array"; readonly items: Encoding };

const BY_NAME: ReadonlyMap<string, Encoding> = new Map<string, Encoding>([
  ["VariableScaleDecimal", { kind: "decimal" }],
  ["Date", { kind: "date" }],
  ["IsoDate", { kind: "date" }],
  ["StructuredDate", { kind: "date" }],
  ["Time", { kind: "time", unit: "ms" }],
  ["MicroTime", { kind: "time", unit: "us" }],
  ["NanoTime", { kind: "time", unit: "ns" }],
  ["IsoTime", { kind: "time", unit: "us" }],
  ["StructuredTime", { kind: "time", unit: "us" }],
  ["Timestamp", { kind: "timestamp", unit: "ms" }],
  ["MicroTimestamp", { kind: "timestamp", unit: "us" }],
  ["NanoTimestamp", { kind: "timestamp", unit: "ns" }],
  ["IsoTimestamp", { kind: "timestamp", unit: "us" }],
  ["StructuredTimestamp", { kind: "timestamp", unit: "us" }],
  ["ZonedTimestamp", { kind: "timestamptz" }],
  ["StructuredZonedTimestamp", { kind: "timestamptz" }],
  ["ZonedTime", { kind: "timetz" }],
  ["StructuredZonedTime", { kind: "timetz" }],
  ["MicroDuration", { kind: "interval", unit: "us" }],
  ["NanoDuration", { kind: "interval", unit: "ns" }],
  ["Json", { kind: "json" }],
  ["Uuid", { kind: "uuid" }],
]);

const BY_TYPE: ReadonlyMap<string, Encoding> = new Map<string, Encoding>([
  ["boolean", { kind: "boolean" }],
  ["int8", { kind: "integer", bits: 16 }],
  ["int16", { kind: "integer", bits: 16 }],
  ["int32", { kind: "integer", bits: 32 }],
  ["int64", { kind: "integer", bits: 64 }],
  ["float", { kind: "float" }],
  ["float32", { kind: "float" }],
  ["float64", { kind: "float" }],
  ["double", { kind: "float" }],
  ["string", { kind: "text" }],
  ["bytes", { kind: "bytes", text: "base64" }],
  ["struct", { kind: "struct" }],
  ["map", { kind: "struct" }],
]);

const KNOWN_NAME = /^(?:io\.debezium\.(?:time|data)|org\.apache\.kafka\.connect\.data)\.(\w+)$/;

/** A logical name that is not known here leaves the plain type, which loses nothing. */
export function encodingOf(schema: FieldSchema): Encoding {
  const name = KNOWN_NAME.exec(schema.name ?? "")?.[1] ?? "";
  const parameter = (key: string): number | undefined => {
    const text = schema.parameters?.[key] ?? "";
    return /^-?\d{1,10}$/.test(text) ? Number(text) : undefined;
  };
  if (name === "Decimal") {
    const precision = parameter("connect.decimal.precision");
    return { kind: "decimal", precision, scale: parameter("scale"), text: "base64" };
  }
  if (name === "Bits") return { kind: "bits", length: parameter("length") };
  if (schema.type === "array") {
    const items = schema.items && encodingOf(schema.items);
    const flat = items !== undefined && !["array", "struct", "untyped"].includes(items.kind);
    return flat ? { kind: "array", items } : { kind: "struct" };
  }
  return BY_NAME.get(name) ?? BY_TYPE.get(schema.type) ?? { kind: "untyped" };
}
