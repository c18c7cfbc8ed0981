import { type Cell, type Misfit, type NumberType, TEXT, UNBOUNDED } from "./column-type.js";
import { decodeDecimal } from "./decimal.js";
import type { DecimalEncoding } from "./encoding.js";
import { Digits, isObject, type Json } from "./json.js";

const NUMBER = /^(-?)(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d{1,9}))?$/;
const PLAIN = /^-?\d+(\.\d+)?$/;
/** What PostgreSQL's numeric holds. */
const MAX_WHOLE = 131_072;
const MAX_SCALE = 16_383;
/** Past a double's range an exponent stays one, so that a short value cannot become a huge one. */
const MAX_EXPONENT = 400;

const SPECIAL: ReadonlyMap<Json, string> = new Map([
  ["NaN", "NaN"],
  ["NAN", "NaN"],
  ["Infinity", "Infinity"],
  ["POSITIVE_INFINITY", "Infinity"],
  ["-Infinity", "-Infinity"],
  ["NEGATIVE_INFINITY", "-Infinity"],
]);

/** The same text for equal numbers, however they are written. Anything else is left as it is. */
export function comparableNumber(text: string): string {
  const match = NUMBER.exec(text);
  if (!match) return text.toLowerCase().replace("infinity", "inf");
  const [, sign, whole = "", fraction = "", exponent = "0"] = match;
  const digits = (whole + fraction).replace(/^0+/, "");
  const end = withoutEndZeros(digits, 0);
  return end === "" ? "0" : `${sign}${end}e${Number(exponent) - fraction.length + digits.length - end.length}`;
}

function withoutEndZeros(digits: string, keep: number): string {
  let end = digits.length;
  while (end > keep && digits[end - 1] === "0") end--;
  return digits.slice(0, end);
}

function withoutExponent(text: string): string | undefined {
  if (!text.includes("e") && !text.includes("E")) return text;
  const [, sign, whole = "", fraction = "", exponent] = NUMBER.exec(text) ?? [];
  if (!(Math.abs(Number(exponent)) <= MAX_EXPONENT)) return undefined;
  const point = whole.length + Number(exponent);
  const digits = "0".repeat(Math.max(0, 1 - point)) + (whole + fraction).padEnd(point, "0");
  const rest = digits.slice(Math.max(point, 1));
  return `${sign}${digits.slice(0, Math.max(point, 1))}${rest && "."}${rest}`;
}

function isLong(text: string): boolean {
  return text.length > 15 && comparableNumber(String(Number(text))) !== comparableNumber(text);
}

function wholeDigits(text: string, point: number): number {
  const end = point === -1 ? text.length : point;
  let start = 0;
  while (start < end && (text[start] === "-" || text[start] === "0")) start++;
  return end - start;
}

/** Types are shared, so that a column sees a repeated one by identity. */
const TYPES = new Map<number, NumberType>();

function numberType(wholeCount: number, scaleCount: number, bits: number, open: boolean, long: boolean): NumberType {
  const whole = wholeCount > 38 ? UNBOUNDED : wholeCount;
  const scale = scaleCount > 38 ? UNBOUNDED : scaleCount;
  const id = ((whole % 50) * 50 + (scale % 50)) * 4000 + bits * 4 + (open ? 2 : 0) + (long ? 1 : 0);
  let type = TYPES.get(id);
  if (!type) {
    type = { kind: "number", whole, scale, bits, open, float: false, long };
    TYPES.set(id, type);
  }
  return type;
}

export const FLOAT: NumberType = { ...numberType(UNBOUNDED, UNBOUNDED, UNBOUNDED, false, false), float: true };

export function integerType(bits: number, long: boolean): NumberType {
  return numberType(bits === 16 ? 5 : bits === 32 ? 10 : 19, 0, bits, false, long);
}

const ZERO_OR_ONE = new Map<NumberType, NumberType>();

function integerCell(type: NumberType, text: string): Cell {
  if (text !== "0" && text !== "1") return { type, text };
  if (!ZERO_OR_ONE.has(type)) ZERO_OR_ONE.set(type, { ...type, zeroOrOne: true });
  return { type: ZERO_OR_ONE.get(type) ?? type, text };
}

export function decimalType({ precision, scale = 0 }: DecimalEncoding, whole: number, long: boolean): NumberType {
  // A column declared wider than any fixed-size decimal still gets one while its values fit.
  const fixed = precision !== undefined && precision - Math.min(scale, 0) <= 38;
  return numberType(fixed ? Math.max(precision - scale, 0) : whole, Math.max(scale, 0), UNBOUNDED, !fixed, long);
}

/** A whole JSON number of up to 20 digits. */
export function wholeNumber(value: Json): number | bigint | undefined {
  if (typeof value === "number") return Number.isSafeInteger(value) ? value : undefined;
  const digits = value instanceof Digits ? /^(-?\d{1,20})(\.0+)?$/.exec(withoutExponent(value.text) ?? "") : null;
  return digits?.[1] === undefined ? undefined : BigInt(digits[1]);
}

export function readInteger(value: Json, bits: number): Cell | Misfit {
  const whole = wholeNumber(value);
  const limit = 2 ** (bits - 1);
  if (whole === undefined || whole < -limit || whole >= limit) return `is not a whole number of ${bits} bits`;
  const text = String(whole);
  return integerCell(integerType(bits, typeof whole === "bigint" && isLong(text)), text);
}

export const UNSIGNED: DecimalEncoding = { kind: "decimal", precision: 20, scale: 0, text: "base64" };

/** By default Debezium wraps MySQL's BIGINT UNSIGNED around at 2^63. */
export function readUnsigned(value: Json): Cell | Misfit {
  const whole = wholeNumber(value);
  const wrapped = whole !== undefined && whole < 0 && whole >= -(2n ** 63n);
  return readDecimal(wrapped ? new Digits(String(BigInt.asUintN(64, BigInt(whole)))) : value, UNSIGNED);
}

export function readFloat(value: Json): Cell | Misfit {
  const number = value instanceof Digits ? Number(value.text) : value;
  const finite = typeof number === "number" && Number.isFinite(number);
  const text = finite ? (Object.is(number, -0) ? "-0" : String(number)) : SPECIAL.get(value);
  return text === undefined ? "is not a floating-point number" : { type: FLOAT, text };
}

/** A number that nothing gives a type. It stays exact, so a fraction is a decimal. */
export function readBareNumber(value: number | Digits): Cell {
  const written = typeof value === "number" ? String(value) : value.text;
  const text = withoutExponent(written);
  if (text === undefined) return { type: TEXT, text: written };
  const fits = !text.includes(".") && (text.length < 19 || (text.length < 21 && fitsInt64(BigInt(text))));
  return countDigits(text, fits ? 64 : UNBOUNDED, typeof value !== "number" && isLong(text));
}

function fitsInt64(value: bigint): boolean {
  return BigInt.asIntN(64, value) === value;
}

function countDigits(text: string, bits: number, long: boolean): Cell {
  const point = text.indexOf(".");
  const whole = wholeDigits(text, point);
  const scale = point === -1 ? 0 : text.length - point - 1;
  if (whole > MAX_WHOLE || scale > MAX_SCALE) return { type: TEXT, text };
  const type = numberType(whole, scale, bits, true, long);
  return bits === UNBOUNDED ? { type, text } : integerCell(type, text);
}

export function readDecimal(value: Json, encoding: DecimalEncoding): Cell | Misfit {
  if (typeof value === "number") return fitDecimal(withoutExponent(String(value)), encoding);
  if (value instanceof Digits) return fitDecimal(withoutExponent(value.text), encoding);
  if (isObject(value) && typeof value.value === "string" && typeof value.scale === "number") {
    return fitDecimal(decodeDecimal(value.value, value.scale), encoding);
  }
  if (typeof value !== "string") return "is not a decimal";
  const special = SPECIAL.get(value);
  if (special) return { type: numberType(UNBOUNDED, UNBOUNDED, UNBOUNDED, false, false), text: special };

  // Java may write a small decimal as 1E-8.
  if (encoding.text === "digits") return fitDecimal(NUMBER.test(value) ? withoutExponent(value) : undefined, encoding);
  const digits = encoding.text !== "base64" && PLAIN.test(value) ? value : undefined;
  const { scale } = encoding;
  const decoded = scale === undefined ? undefined : decodeDecimal(value, scale);
  if (digits === undefined || decoded === undefined) return fitDecimal(digits ?? decoded, encoding);
  const [asDigits, asBase64] = [fitDecimal(digits, encoding), fitDecimal(decoded, encoding)];
  if (typeof asBase64 === "string") return asDigits;
  if (typeof asDigits === "string") return asBase64;
  const declared = `decimal(${encoding.precision},${scale})`;
  return `could be base64 or plain digits: declare "${declared} base64" or "${declared} digits"`;
}

function fitDecimal(written: string | undefined, encoding: DecimalEncoding): Cell | Misfit {
  if (written === undefined) return "is not a decimal";
  if (encoding.scale === undefined) return countDigits(written, UNBOUNDED, isLong(written));
  const scale = Math.max(encoding.scale, 0);
  const point = written.indexOf(".");
  const text = point === -1 ? written : withoutEndZeros(written, point + 1 + scale).replace(/\.$/, "");
  if (point !== -1 && text.length - point - 1 > scale) return `has more than ${scale} digits after the point`;
  const whole = wholeDigits(text, point);
  const allowed = Math.max((encoding.precision ?? Number.POSITIVE_INFINITY) - encoding.scale, 0);
  if (whole > allowed) return `has more than ${allowed} digits before the point`;
  return { type: whole > MAX_WHOLE || scale > MAX_SCALE ? TEXT : decimalType(encoding, whole, isLong(text)), text };
}
