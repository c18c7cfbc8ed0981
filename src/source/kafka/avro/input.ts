/** The bytes are not a value of the schema that they name. The message quotes none of them. */
export class Mismatch extends Error {}

const LOW_BITS = 28;

/**
 * Reads Avro's binary encoding, and checks each count and length against the bytes that are left. `avsc` has a reader
 * too, but that believes an array's count, so six bytes can make it build a billion items.
 */
export class Input {
  readonly bytes: Buffer;
  at: number;
  /** The last varint is `high` × 2^28 + `low`. No JavaScript number holds all of its 64 bits. */
  low = 0;
  high = 0;

  constructor(bytes: Buffer, at: number) {
    this.bytes = bytes;
    this.at = at;
  }

  byte(): number {
    const byte = this.bytes[this.at++];
    if (byte === undefined) throw new Mismatch("it ends too soon");
    return byte;
  }

  /** Passes `length` bytes, and says where they start. */
  skip(length: number): number {
    const start = this.at;
    if (length < 0) throw new Mismatch("it has a negative length");
    if (length > this.bytes.length - start) throw new Mismatch("it ends too soon");
    this.at += length;
    return start;
  }

  varint(): void {
    let byte = this.byte();
    let low = byte & 0x7f;
    for (let shift = 7; byte >= 0x80 && shift < LOW_BITS; shift += 7) {
      byte = this.byte();
      low |= (byte & 0x7f) << shift;
    }
    let high = 0;
    for (let weight = 1; byte >= 0x80; weight *= 0x80) {
      byte = this.byte();
      if (weight === 2 ** 35 && byte > 1) throw new Mismatch("a number has over 64 bits");
      high += (byte & 0x7f) * weight;
    }
    this.low = low;
    this.high = high;
  }

  /** An int, or a length, count or index. Avro allows those 64 bits, but no record is that large. */
  int(): number {
    this.varint();
    if (this.high > 0xf) throw new Mismatch("a number has over 32 bits");
    const zigzag = (this.high << LOW_BITS) | this.low;
    return (zigzag >>> 1) ^ -(zigzag & 1);
  }

  /** One of `choices`, by its index. */
  pick<T>(choices: readonly T[]): T {
    const choice = choices[this.int()];
    if (choice === undefined) throw new Mismatch("it picks a branch or symbol that the schema lacks");
    return choice;
  }

  /** How many items the next block of an array or map has. The last has none. */
  block(): number {
    const count = this.int();
    // A negative count is followed by the block's size, for readers that skip.
    if (count < 0) this.int();
    if (Math.abs(count) > this.bytes.length - this.at) throw new Mismatch("it counts more items than it has bytes");
    return Math.abs(count);
  }
}
