const MIN_NORMAL_FLOAT = 2 ** -126;

/** A double as `JsonConverter` writes it. The spelling shows where a float is a key, or is inside a geometry. */
export function doubleText(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  if (value === 0) return Object.is(value, -0) ? "-0.0" : "0.0";
  const size = Math.abs(value);
  if (size >= 1e-3 && size < 1e7) return Number.isInteger(value) ? `${value}.0` : String(value);
  const [digits = "", exponent] = value.toExponential().split("e");
  return `${digits}${digits.includes(".") ? "" : ".0"}E${Number(exponent)}`;
}

/** A float, in the fewest digits that name it. Written as a double, 3.14 would be loaded as 3.140000104904175. */
export function floatText(value: number): string {
  // Rounding a normal float to six digits finds any shorter form too.
  for (let digits = Math.abs(value) < MIN_NORMAL_FLOAT ? 2 : 6; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Object.is(Math.fround(short), value)) return doubleText(short);
  }
  return doubleText(value);
}
