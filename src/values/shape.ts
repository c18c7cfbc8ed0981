import { isObject, type Json } from "./json.js";

/** A Kafka Connect schema, cut down to what decides a type. Defaults are left out, as they are values. */
export interface FieldSchema {
  readonly field?: string;
  readonly type: string;
  /** Set on a column that has a default or is NOT NULL. Adding such a column gives the existing rows a value. */
  readonly filled?: true;
  readonly name?: string;
  readonly parameters?: Readonly<Record<string, string>>;
  readonly fields?: readonly FieldSchema[];
  readonly items?: FieldSchema;
  readonly keys?: FieldSchema;
  readonly values?: FieldSchema;
}

/** The logical name of a column that its policy has hashed. Its values are text, whatever the column's declared type. */
export const HASHED = "tenant-cdc.Hash";

/** A row's columns, as the schema wrapper describes them. */
export type Shape = readonly FieldSchema[];

export function readFieldSchema(schema: Json | undefined): FieldSchema | undefined {
  if (!isObject(schema) || typeof schema.type !== "string") return undefined;
  const { field, name, parameters, fields } = schema;
  return {
    field: typeof field === "string" ? field : undefined,
    type: schema.type,
    filled: schema.optional === false || (schema.default ?? null) !== null ? true : undefined,
    name: typeof name === "string" ? name : undefined,
    parameters: isObject(parameters)
      ? Object.fromEntries(
          Object.entries(parameters).flatMap(([key, value]) => (typeof value === "object" ? [] : [[key, `${value}`]])),
        )
      : undefined,
    fields: Array.isArray(fields) ? fields.flatMap((inner) => readFieldSchema(inner) ?? []) : undefined,
    items: readFieldSchema(schema.items),
    keys: readFieldSchema(schema.keys),
    values: readFieldSchema(schema.values),
  };
}
