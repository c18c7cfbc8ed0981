/**
 * The hashes of all of a source's rows, as one bit each, so that most new rows need no look-up. Only a router that
 * starts on an empty source has one, which suits the first snapshot: the longest run of new rows that a source has.
 */
export class Seen {
  readonly #words: Int32Array;

  /** `bits` is a power of two, from 32. */
  constructor(bits: number) {
    this.#words = new Int32Array(bits / 32);
  }

  add(hash: number): void {
    const at = this.#wordOf(hash);
    this.#words[at] = (this.#words[at] ?? 0) | (1 << hash);
  }

  mayHave(hash: number): boolean {
    return ((this.#words[this.#wordOf(hash)] ?? 0) & (1 << hash)) !== 0;
  }

  #wordOf(hash: number): number {
    return (hash >>> 5) & (this.#words.length - 1);
  }
}
