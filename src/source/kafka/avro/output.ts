/** The JSON text would be over its limit. */
export class TooLarge extends Error {}

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const MINUS = 0x2d;
const ZERO = 0x30;
const ESCAPES: readonly Buffer[] = Array.from({ length: BACKSLASH + 1 }, (_, code) =>
  Buffer.from(JSON.stringify(String.fromCharCode(code)).slice(1, -1)),
);
/** How many of a long's digits are worked out apart from the rest, so that both parts are exact. */
const TAIL_DIGITS = 7;
const TAIL = 10 ** TAIL_DIGITS;

/** Holds all but a rare large text. One output is finished before the next is begun, so they can share it. */
const scratch = Buffer.allocUnsafeSlow(256 * 1024);

/** One JSON text, built as UTF-8 in place. Joining strings would make a hundred of them for each record. */
export class Output {
  #bytes: Buffer = scratch;
  #length = 0;
  /** What is left of the limit. Text that is taken back still counts, so the limit also bounds the work. */
  #room: number;

  constructor(limit: number) {
    this.#room = limit;
  }

  get length(): number {
    return this.#length;
  }

  /** Valid until the next output is begun. */
  get bytes(): Buffer {
    return this.#bytes.subarray(0, this.#length);
  }

  takeBackTo(length: number): void {
    this.#length = length;
  }

  byte(byte: number): void {
    const at = this.#claim(1);
    this.#bytes[at] = byte;
  }

  raw(text: Uint8Array): void {
    const at = this.#claim(text.length);
    const bytes = this.#bytes;
    // A call to `set` costs more than copying a short name.
    if (text.length > 64) bytes.set(text, at);
    else for (let index = 0; index < text.length; index++) bytes[at + index] = text[index] as number;
  }

  ascii(text: string): void {
    const at = this.#claim(text.length);
    this.#bytes.write(text, at, "latin1");
  }

  /** A JSON string of UTF-8 bytes, which are not checked here. */
  string(from: Buffer, start: number, end: number): void {
    this.byte(QUOTE);
    let to = this.#claim(end - start);
    let bytes = this.#bytes;
    for (let at = start; at < end; at++) {
      const byte = from[at] as number;
      if (byte >= 0x20 && byte !== QUOTE && byte !== BACKSLASH) bytes[to++] = byte;
      else {
        const escaped = ESCAPES[byte] as Buffer;
        this.#claim(escaped.length - 1);
        bytes = this.#bytes;
        for (let index = 0; index < escaped.length; index++) bytes[to++] = escaped[index] as number;
      }
    }
    this.byte(QUOTE);
  }

  base64(from: Buffer, start: number, end: number): void {
    this.byte(QUOTE);
    this.ascii(from.toString("base64", start, end));
    this.byte(QUOTE);
  }

  int(value: number): void {
    if (value < 0) this.byte(MINUS);
    this.#digits(Math.abs(value), 1);
  }

  /** The long whose zigzag form is `high` × 2^28 + `low`, with every digit. */
  long(high: number, low: number): void {
    const negative = low & 1;
    if (negative) this.byte(MINUS);
    // Its magnitude is high × 2^27 + (low >> 1) + negative.
    const highHead = Math.floor(high / TAIL);
    const rest = (high - highHead * TAIL) * 2 ** 27 + (low >> 1) + negative;
    const carry = Math.floor(rest / TAIL);
    const head = highHead * 2 ** 27 + carry;
    if (head > 0) this.#digits(head, 1);
    this.#digits(rest - carry * TAIL, head > 0 ? TAIL_DIGITS : 1);
  }

  #digits(value: number, atLeast: number): void {
    let count = 1;
    for (let bound = 10; bound <= value || count < atLeast; bound *= 10) count++;
    const start = this.#claim(count);
    const bytes = this.#bytes;
    for (let at = start + count - 1, left = value; at >= start; at--) {
      const next = Math.floor(left / 10);
      bytes[at] = ZERO + left - next * 10;
      left = next;
    }
  }

  /** Adds `count` bytes for the caller to fill, and says where they start. It may replace the buffer. */
  #claim(count: number): number {
    this.#room -= count;
    if (this.#room < 0) throw new TooLarge();
    const start = this.#length;
    this.#length += count;
    if (this.#length > this.#bytes.length) {
      const larger = Buffer.allocUnsafeSlow(Math.min(2 * this.#length, this.#length + this.#room));
      this.#bytes.copy(larger, 0, 0, start);
      this.#bytes = larger;
    }
    return start;
  }
}
