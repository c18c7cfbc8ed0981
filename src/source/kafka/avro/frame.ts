/** A zero, and then the schema's id in four bytes. */
export const FRAME_BYTES: number = 5;

/** The schema id of a key or value in Confluent's wire format. JSON never starts with a zero, and no id is negative. */
export function schemaIdOf(bytes: Buffer | null): number | undefined {
  if (bytes === null || bytes[0] !== 0 || bytes.length < FRAME_BYTES) return undefined;
  const id = bytes.readInt32BE(1);
  return id < 0 ? undefined : id;
}
