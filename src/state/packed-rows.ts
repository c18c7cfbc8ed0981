import type { PlainValue } from "./sql.js";

const [NULL, NUMBER, TEXT] = [0, 1, 2];

/**
 * Rows of equal length, in the form that passes most cheaply to another thread. Cloning each value by itself would cost as much
 * as writing it to SQLite.
 */
export interface PackedRows {
  readonly width: number;
  readonly kinds: Uint8Array<ArrayBuffer>;
  /** For a text, its length. */
  readonly numbers: Float64Array<ArrayBuffer>;
  readonly texts: string;
}

export function pack(rows: readonly (readonly PlainValue[])[]): PackedRows {
  const width = rows[0]?.length ?? 0;
  const kinds = new Uint8Array(rows.length * width);
  const numbers = new Float64Array(kinds.length);
  const texts: string[] = [];
  let at = 0;
  for (const row of rows) {
    if (row.length !== width) throw new RangeError("rows of different lengths cannot be packed");
    for (const value of row) {
      if (typeof value === "string") texts.push(value);
      kinds[at] = value === null ? NULL : typeof value === "string" ? TEXT : NUMBER;
      numbers[at++] = typeof value === "string" ? value.length : (value ?? 0);
    }
  }
  return { width, kinds, numbers, texts: texts.join("") };
}

export function* unpack({ width, kinds, numbers, texts }: PackedRows): Generator<PlainValue[]> {
  let end = 0;
  for (let at = 0; at < kinds.length; ) {
    const row = new Array<PlainValue>(width);
    for (let column = 0; column < width; column++, at++) {
      const number = numbers[at] as number;
      if (kinds[at] === TEXT) {
        row[column] = texts.slice(end, end + number);
        end += number;
      } else row[column] = kinds[at] === NULL ? null : number;
    }
    yield row;
  }
}
