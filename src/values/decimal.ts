const BASE64 = /^[A-Za-z0-9+/]+={0,2}$/;
/** PostgreSQL's widest numeric. */
const MAX_SCALE = 131_072;

/** The digits of a Kafka Connect decimal: base64 of a big-endian two's complement integer, and a scale. */
export function decodeDecimal(base64: string, scale: number): string | undefined {
  if (base64.length % 4 !== 0 || base64.length > MAX_SCALE || !BASE64.test(base64)) return undefined;
  if (!Number.isInteger(scale) || Math.abs(scale) > MAX_SCALE) return undefined;
  const bytes = Buffer.from(base64, "base64");
  const unscaled = BigInt.asIntN(bytes.length * 8, BigInt(`0x${bytes.toString("hex")}`));
  if (scale <= 0) return String(unscaled * 10n ** BigInt(-scale));
  const digits = String(unscaled < 0n ? -unscaled : unscaled).padStart(scale + 1, "0");
  return `${unscaled < 0n ? "-" : ""}${digits.slice(0, -scale)}.${digits.slice(-scale)}`;
}
