import { type Cell, type ColumnType, type Misfit, REACH, TEXT, UNKNOWN, widen } from "./column-type.js";
import type { Encoding } from "./encoding.js";
import { Digits, endOfContainer, isObject, type Json, stringifyExact, TOO_DEEP } from "./json.js";
import { uuidOf } from "./key-value.js";
import * as numbers from "./numbers.js";
import { isPlainJson } from "./plain-json.js";
import { isStructured, readTemporal, temporalType } from "./temporal.js";

/** Reads the values of one encoding. */
export interface Reader {
  /** A null, with the type that its column has until a value comes. */
  readonly empty: Cell;
  read(value: Json): Cell | Misfit;
}

const BOOLEAN: ColumnType = { kind: "boolean" };
const ANY_JSON: ColumnType = { kind: "json" };
const PLAIN_JSON: ColumnType = { kind: "json", plain: true };
const UUID: ColumnType = { kind: "uuid" };
const BYTES: ColumnType = { kind: "bytes" };
const TRUE: Cell = { type: BOOLEAN, text: "true" };
const FALSE: Cell = { type: BOOLEAN, text: "false" };

const UUID_TEXT = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const BASE64 = /^[\w+/-]*={0,2}$/;
const HEX = /^[\da-f]*$/i;
const ESCAPED_SURROGATE = /\\ud[89a-f]/i;
/** PostgreSQL's parser recurses, and would fail the whole load. */
const MAX_JSON_DEPTH = 1000;
/** Debezium's length for a `bit varying` that has no limit. */
const ANY_LENGTH = 2 ** 31 - 1;
const MAX_BITS = 83_886_080;

export function readerFor(encoding: Encoding): Reader {
  const reader = (type: ColumnType, read: Reader["read"]): Reader => ({ empty: { type, text: null }, read });
  switch (encoding.kind) {
    case "untyped":
      return reader(UNKNOWN, readUntyped);
    case "boolean":
      return reader(BOOLEAN, readBoolean);
    case "integer":
      // A column that is declared a `tinyint` may be MySQL's BOOLEAN.
      return reader(numbers.integerType(encoding.bits, false), (value) =>
        typeof value === "boolean" && encoding.bits === 16
          ? readBoolean(value)
          : numbers.readInteger(value, encoding.bits),
      );
    case "unsigned":
      return reader(numbers.decimalType(numbers.UNSIGNED, 0, false), numbers.readUnsigned);
    case "float":
      return reader(numbers.FLOAT, numbers.readFloat);
    case "decimal":
      return reader(numbers.decimalType(encoding, 0, false), (value) => numbers.readDecimal(value, encoding));
    case "text":
      return reader(TEXT, readText);
    case "uuid":
      return reader(UUID, readUuid);
    case "json":
      return reader(PLAIN_JSON, (value) => (typeof value === "string" ? readJsonText(value) : readStruct(value)));
    case "struct":
      return reader(PLAIN_JSON, readStruct);
    case "bytes":
      return reader(BYTES, (value) => readBytes(value, encoding.text));
    case "bits":
      return reader(TEXT, (value) => readBits(value, encoding.length));
    case "array": {
      const items = readerFor(encoding.items);
      return reader({ kind: "array", items: items.empty.type }, (value) => readArray(value, items));
    }
    default: {
      const unit = "unit" in encoding ? encoding.unit : "us";
      const type = temporalType(encoding.kind, false, false, REACH.nanosecondRange);
      return reader(type, (value) => {
        const cell = readTemporal(value, type.kind, unit);
        // A structured time can hold what no calendar has, such as MySQL's zero date.
        return typeof cell === "string" && isStructured(value) ? readStruct(value) : cell;
      });
    }
  }
}

function readUntyped(value: Json): Cell | Misfit {
  if (typeof value === "string") return readText(value);
  if (typeof value === "number" || value instanceof Digits) return numbers.readBareNumber(value);
  return typeof value === "boolean" ? readBoolean(value) : readStruct(value);
}

function readBoolean(value: Json): Cell | Misfit {
  if (value === true || value === 1) return TRUE;
  if (value === false || value === 0) return FALSE;
  // MySQL's BOOLEAN holds whatever a TINYINT does, signed or not.
  const isTiny = typeof value === "number" && Number.isInteger(value) && value >= -128 && value <= 255;
  return isTiny ? numbers.readInteger(value, 16) : "is not true, false or a TINYINT";
}

function readText(value: Json): Cell | Misfit {
  if (typeof value !== "string") return "is not a string";
  return value.isWellFormed() ? { type: TEXT, text: value } : "holds half of a surrogate pair, which is not Unicode";
}

/** As text, or as the 16 bytes of a `BINARY(16)`. */
function readUuid(value: Json): Cell | Misfit {
  if (typeof value === "string" && UUID_TEXT.test(value)) return { type: UUID, text: value.toLowerCase() };
  const hex = typeof value === "string" && value.endsWith("==") ? decodeBase64(value)?.toString("hex") : value;
  const isUuid = typeof hex === "string" && hex.length === 32 && HEX.test(hex);
  return isUuid ? { type: UUID, text: uuidOf(hex.toLowerCase()) } : "is not a UUID";
}

function readStruct(value: Json): Cell {
  return jsonCell(stringifyExact(value), value);
}

function readJsonText(text: string): Cell | Misfit {
  if (!text.isWellFormed()) return readText(text);
  if (/^\s*[[{]/.test(text) && endOfContainer(text, 0, MAX_JSON_DEPTH) === TOO_DEEP) return { type: TEXT, text };
  try {
    return jsonCell(text, JSON.parse(text));
  } catch {
    return "is not valid JSON";
  }
}

/** JSON may escape half of a surrogate pair, which the warehouses' JSON types refuse. Text holds it. */
function jsonCell(text: string, parsed: Json): Cell {
  if (ESCAPED_SURROGATE.test(text) && !pairsAreWhole(text)) return { type: TEXT, text };
  return { type: isPlainJson(text, parsed) ? PLAIN_JSON : ANY_JSON, text };
}

function pairsAreWhole(text: string): boolean {
  const unescaped = text.replace(/\\u([\da-f]{4})|\\./gi, (_, hex?: string) =>
    String.fromCharCode(Number.parseInt(hex ?? "20", 16)),
  );
  return unescaped.isWellFormed();
}

function decodeBase64(value: Json): Buffer | undefined {
  if (typeof value !== "string" || !BASE64.test(value)) return undefined;
  const rest = value.length % 4;
  return rest === 1 || (rest !== 0 && value.endsWith("=")) ? undefined : Buffer.from(value, "base64");
}

function readBytes(value: Json, form: "base64" | "hex"): Cell | Misfit {
  const isHex = form === "hex" && typeof value === "string" && value.length % 2 === 0 && HEX.test(value);
  const hex = isHex ? value.toLowerCase() : form === "base64" ? decodeBase64(value)?.toString("hex") : undefined;
  return hex === undefined ? `is not ${form}` : { type: BYTES, text: `\\x${hex}` };
}

/** As zeros and ones, the highest bit first. */
function readBits(value: Json, length: number = ANY_LENGTH): Cell | Misfit {
  const bytes = typeof value === "boolean" ? Buffer.of(Number(value)) : decodeBase64(value);
  if (bytes === undefined) return "is not base64";
  const bits = BigInt(`0x0${bytes.reverse().toString("hex")}`).toString(2);
  if (length > MAX_BITS) return { type: TEXT, text: bytes.length === 0 ? "" : bits };
  return bits.length > length ? `has more than ${length} bits` : { type: TEXT, text: bits.padStart(length, "0") };
}

function readArray(value: Json, reader: Reader): Cell | Misfit {
  // No list can hold an array of several dimensions, so a source may send the database's own text of it.
  if (isObject(value) && typeof value.literal === "string") return readText(value.literal);
  if (!Array.isArray(value)) return "is not an array";
  let items = reader.empty.type;
  const texts: (string | null)[] = [];
  for (const item of value) {
    const cell = item === null ? reader.empty : reader.read(item);
    if (typeof cell === "string") return `has an item that ${cell}`;
    items = widen(items, cell.type);
    texts.push(cell.text);
  }
  return { type: { kind: "array", items }, text: JSON.stringify(texts) };
}
