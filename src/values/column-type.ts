/** Stands for a count of digits that no fixed-size decimal holds. */
export const UNBOUNDED: number = 999;

export interface NumberType {
  readonly kind: "number";
  /** Digits before and after the point. */
  readonly whole: number;
  readonly scale: number;
  /** The narrowest integer that holds it, or `UNBOUNDED`. */
  readonly bits: number;
  /** The digits were counted in values, not declared, so more may come. */
  readonly open: boolean;
  /** The source called it a floating-point number. */
  readonly float: boolean;
  /** Some value has digits that a double would not give back. */
  readonly long: boolean;
  /** Every value is the integer 0 or 1, so the column may yet prove to be a boolean. */
  readonly zeroOrOne?: true | undefined;
  /** Some values came as booleans, and are kept as 0 and 1. */
  readonly hasBooleans?: true | undefined;
}

/** How far out values lie. Each warehouse's types stop at one of these. */
export const REACH = { nanosecondRange: 0, fourDigitYears: 1, postgresRange: 2, beyond: 3 } as const;

export interface TemporalType {
  readonly kind: "date" | "timestamp" | "timestamptz" | "time" | "timetz" | "interval";
  /** Some value is finer than a microsecond. */
  readonly nanos: boolean;
  /** Some value is infinite, or is 24:00:00. */
  readonly edge: boolean;
  readonly reach: number;
}

/** What a column must be able to hold, on any warehouse. Each dialect picks its own SQL type for it. */
export type ColumnType =
  | { readonly kind: "unknown" | "boolean" | "text" | "uuid" | "bytes" }
  /** `plain` says that every value means the same once it is parsed and written again: see `isPlainJson`. */
  | { readonly kind: "json"; readonly plain?: true | undefined }
  | NumberType
  | TemporalType
  | { readonly kind: "array"; readonly items: ColumnType };

export const UNKNOWN: ColumnType = { kind: "unknown" };
export const TEXT: ColumnType = { kind: "text" };

/**
 * One value, as text that its type and every wider one can read. Bytes are `\x` and hex, and an array is a JSON array
 * of its items' texts. Only a boolean must be rewritten for a wider type, by `asInteger`.
 */
export interface Cell {
  readonly type: ColumnType;
  readonly text: string | null;
}

/** Why a value cannot be loaded, in words that follow its column's name. Never holds the value. */
export type Misfit = string;

export function isTemporal(type: ColumnType): type is TemporalType {
  return "reach" in type;
}

const WIDER_KIND: Readonly<Partial<Record<ColumnType["kind"], ColumnType["kind"]>>> = {
  date: "timestamp",
  time: "interval",
};

/** The narrowest type that holds the values of both. Text holds anything. */
export function widen(a: ColumnType, b: ColumnType): ColumnType {
  if (a === b || b.kind === "unknown") return a;
  if (a.kind === "unknown") return b;
  if (a.kind === "number" && b.kind === "number") {
    const bits = Math.max(a.bits, b.bits);
    const hasBooleans = a.hasBooleans || b.hasBooleans;
    if (hasBooleans && bits === UNBOUNDED) return TEXT;
    return {
      kind: "number",
      whole: Math.max(a.whole, b.whole),
      scale: Math.max(a.scale, b.scale),
      bits,
      open: a.open || b.open,
      float: a.float || b.float,
      long: a.long || b.long,
      zeroOrOne: a.zeroOrOne && b.zeroOrOne,
      hasBooleans,
    };
  }
  if (isTemporal(a) && isTemporal(b)) {
    const kind = a.kind === b.kind || WIDER_KIND[b.kind] === a.kind ? a.kind : b.kind;
    if (kind !== a.kind && WIDER_KIND[a.kind] !== kind) return TEXT;
    return { kind, nanos: a.nanos || b.nanos, edge: a.edge || b.edge, reach: Math.max(a.reach, b.reach) };
  }
  if (a.kind === "array" && b.kind === "array") return { kind: "array", items: widen(a.items, b.items) };
  if (a.kind === "json" && b.kind === "json") return a.plain ? b : a;
  return a.kind === b.kind ? a : TEXT;
}

/**
 * As `widen`, for a column's own type and not its items'. MySQL's BOOLEAN is a TINYINT(1), which Debezium sends as a
 * number in snapshots and may send as a boolean in changes. It is a boolean until it holds a number other than 0 or 1.
 */
export function widenColumn(a: ColumnType, b: ColumnType): ColumnType {
  const [boolean, other] = a.kind === "boolean" ? [a, b] : [b, a];
  if (boolean.kind !== "boolean" || other.kind !== "number" || other.bits === UNBOUNDED) return widen(a, b);
  return other.zeroOrOne ? boolean : { ...other, hasBooleans: true };
}

/** The text of a boolean or an integer, as an integer's. */
export function asInteger(text: string): string {
  return text === "true" ? "1" : text === "false" ? "0" : text;
}
