import { decodeDecimal } from "./decimal.js";
import { Digits, isObject, type Json, parseExact } from "./json.js";
import type { FieldSchema } from "./shape.js";

const TEXT = "__debezium_unavailable_value";
export const TEXT_PLACEHOLDER: string = TEXT;
const BYTES = Buffer.from(TEXT);
const BASE64 = BYTES.toString("base64");
const HEX = BYTES.toString("hex");
const HSTORE = JSON.stringify({ [TEXT]: TEXT });
const TEXTS = [TEXT, BASE64, HEX, HSTORE];
const LENGTHS = TEXTS.map(({ length }) => length);
const UUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/** The parameter of a field whose value is a real one in this event, whatever it looks like. */
export const LITERAL: string = "tenant-cdc.literal";

const TEXTS_AS_JSON = TEXTS.map((text) => JSON.stringify(text));
/** No array that stands for an unchanged value is longer. */
const MAX_ARRAY_LENGTH = 2000;

/** Whether a real value, given as JSON, needs the parameter `LITERAL`. */
export function mayPassForPlaceholder(json: string): boolean {
  if (json.length < TEXT.length) return false;
  return json[0] === "["
    ? json.length < MAX_ARRAY_LENGTH && isPlaceholder(parseExact(json))
    : TEXTS_AS_JSON.includes(json);
}

/**
 * Whether Debezium put this in place of an unchanged TOAST value. Each column type has its own form, so with the
 * column's `field` from the schema wrapper, the form of another type is a real value.
 */
export function isPlaceholder(value: Json | undefined, field?: FieldSchema): boolean {
  if (field?.parameters?.[LITERAL] !== undefined) return false;
  if (typeof value === "string") return isText(value);
  if (!Array.isArray(value)) return isObject(value) && value[TEXT] === TEXT && Object.keys(value).length === 1;
  const items = field?.items;
  const [first] = value;
  if (value.length === 1) return first === UUID ? mayBe(items, "Uuid") : typeof first === "string" && isText(first);
  if (value.length !== BYTES.length) return false;
  if (typeof first === "string") return mayBe(items, "Decimal") && areScaledBytes(value, first, items);
  return value.every((item, at) => numberOf(item) === BYTES[at]);
}

function isText(value: string): boolean {
  // Lengths are quicker to compare.
  return LENGTHS.includes(value.length) && TEXTS.includes(value);
}

function mayBe(items: FieldSchema | undefined, name: string): boolean {
  return items === undefined || (items.name?.endsWith(`.${name}`) ?? false);
}

/** An item of an array of integers, floats, dates, times or decimals of any scale, if it may be a byte. */
function numberOf(item: Json): Json | undefined {
  if (item instanceof Digits) return /^\d+\.0+$/.test(item.text) ? Number(item.text) : undefined;
  if (!isObject(item)) return item;
  return item.scale === 0 && typeof item.value === "string" ? Number(decodeDecimal(item.value, 0)) : undefined;
}

/** In an array of `numeric(p,2)`, the byte 95 is base64 of 9500, or of 95 itself. All items have the same zeros. */
function areScaledBytes(value: readonly Json[], first: string, items: FieldSchema | undefined): boolean {
  const zeros = decodeDecimal(first, 0)?.slice(String(BYTES[0]).length) ?? "";
  if (!/^0*$/.test(zeros) || (items && zeros !== "" && zeros.length !== Number(items.parameters?.scale))) return false;
  return value.every((item, at) => typeof item === "string" && decodeDecimal(item, 0) === `${BYTES[at]}${zeros}`);
}
