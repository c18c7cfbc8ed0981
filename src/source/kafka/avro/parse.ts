import avsc from "avsc";
import { isObject, type Json, type JsonObject, parseExact } from "../../../values/json.js";

/** An Avro schema with its names resolved. */
export interface Parsed {
  readonly root: avsc.Type;
  /** A type's definition as it was written. `avsc` drops the annotations in which Connect keeps its types. */
  definitionOf(type: avsc.Type): JsonObject;
}

/** Java's Avro has long allowed any namespace, such as a `topic.prefix` with a hyphen. `avsc` does not. */
function acceptedName(name: string): string {
  return name.replace(/[^\w.]|(?<=^|\.)\d/g, (character) => `_${character.charCodeAt(0)}_`);
}

/** Leaves out the defaults, which reading does not need. `avsc` refuses a long one above 2^53, and NaN. */
function acceptedDefinition({ type, name, namespace, fields, items, values, symbols, size }: JsonObject): object {
  return {
    type,
    name: typeof name === "string" ? acceptedName(name) : undefined,
    namespace: typeof namespace === "string" ? acceptedName(namespace) : undefined,
    fields: Array.isArray(fields)
      ? fields.map((field) => (isObject(field) ? { name: field.name, type: field.type } : {}))
      : undefined,
    items,
    values,
    symbols,
    size,
  };
}

/** The last text is the schema. Those before it define the names that it refers to, each before its first use. */
export function parseAvro(texts: readonly string[]): Parsed {
  const definitions = new Map<avsc.Type, JsonObject>();
  const accepted = new Set<unknown>();
  const typeHook = (schema: avsc.Schema, options: avsc.ForSchemaOptions): avsc.Type | undefined => {
    if (typeof schema === "string") {
      return acceptedName(schema) === schema ? undefined : avsc.Type.forSchema(acceptedName(schema), options);
    }
    const written = schema as Json;
    if (!isObject(written) || accepted.has(written)) return undefined;
    const definition = acceptedDefinition(written);
    accepted.add(definition);
    const type = avsc.Type.forSchema(definition as avsc.Schema, options);
    definitions.set(type, written);
    return type;
  };
  const options = { registry: Object.create(null), typeHook, wrapUnions: true, omitRecordMethods: true };
  const root = texts.map((text) => avsc.Type.forSchema(parseExact(text) as avsc.Schema, options)).at(-1);
  if (root === undefined) throw new TypeError("no schema was given");
  return { root, definitionOf: (type): JsonObject => definitions.get(type) ?? {} };
}
