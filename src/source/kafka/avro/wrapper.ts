import { isObject, type Json, member, stringifyExact } from "../../../values/json.js";
import { type ConnectType, type Form, isOptional } from "./connect-type.js";

const MAX_CHARACTERS = 4 * 1024 * 1024;

const TYPE_NAMES: Readonly<Record<Form["kind"], string>> = {
  boolean: "boolean",
  int: "int32",
  long: "int64",
  float: "float",
  double: "double",
  string: "string",
  enum: "string",
  bytes: "bytes",
  fixed: "bytes",
  array: "array",
  map: "map",
  record: "struct",
  choice: "struct",
};

function typeNameOf({ form, notes }: ConnectType): string {
  return form.kind === "int" && (notes.type === "int8" || notes.type === "int16") ? notes.type : TYPE_NAMES[form.kind];
}

/** Avro writes default bytes as one character each, and `JsonConverter` as base64. */
function defaultOf({ form }: ConnectType, value: Json): Json {
  if (TYPE_NAMES[form.kind] === "bytes" && typeof value === "string") {
    return Buffer.from(value, "latin1").toString("base64");
  }
  if (form.kind === "array" && Array.isArray(value)) return value.map((item) => defaultOf(form.items, item));
  if (form.kind !== "record" || !isObject(value)) return value;
  return Object.fromEntries(form.fields.map(({ name, type }) => [name, defaultOf(type, member(value, name) ?? null)]));
}

/** The `schema` that `JsonConverter` writes for a type, with its members in that converter's order. */
export function wrapperOf(root: ConnectType): string {
  let text = "";
  const add = (part: string): void => {
    text += part;
    if (text.length > MAX_CHARACTERS) throw new Error("its JSON form is over 4 MB");
  };
  const inner = (name: string, type: ConnectType): void => {
    add(`,"${name}":`);
    describe(type, isOptional(type));
  };

  function describe(type: ConnectType, optional: boolean, field?: string): void {
    const { form, notes } = type;
    add(`{"type":"${typeNameOf(type)}"`);
    if (form.kind === "array") inner("items", form.items);
    else if (form.kind === "map") {
      inner("keys", form.keys);
      inner("values", form.values);
    } else if ("fields" in form) {
      add(',"fields":[');
      for (const [index, one] of form.fields.entries()) {
        if (index > 0) add(",");
        describe(one.type, form.kind === "choice" || isOptional(one.type), one.name);
      }
      add("]");
    }
    const { name, version, doc, parameters } = notes;
    const rest = { optional, name, version, doc, parameters, default: defaultOf(type, notes.default ?? null), field };
    for (const [key, value = null] of Object.entries(rest))
      if (value !== null) add(`,"${key}":${stringifyExact(value)}`);
    add("}");
  }

  describe(root, isOptional(root));
  return text;
}
