const FRESH_MS = 250;
const WAIT_MS = 5000;
/** A slow read is shared for this many times as long as it took, so that an open console costs a fixed share of a core. */
const REST = 10;
const MAX_REST_MS = 5000;

/** Something read for many callers: one read at a time, shared while fresh, and no endless wait. */
export class Reading<T> {
  #last: { readonly value: Promise<T>; staleAt: number } | undefined;

  constructor(
    private readonly load: () => Promise<T>,
    private readonly freshMs: number = FRESH_MS,
    private readonly from: string = "The state",
  ) {}

  read(): Promise<T> {
    if (this.#last !== undefined && performance.now() <= this.#last.staleAt) return this.#last.value;
    let rest = 0;
    const startedAt = performance.now();
    const value = new Promise<T>((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`${this.from} does not answer.`)), WAIT_MS).unref();
      this.load()
        .then((read) => {
          rest = Math.min(MAX_REST_MS, REST * (performance.now() - startedAt));
          resolve(read);
        }, reject)
        .finally(() => {
          clearTimeout(timer);
          last.staleAt = performance.now() + Math.max(this.freshMs, rest);
        });
    });
    const last = { value, staleAt: Number.POSITIVE_INFINITY };
    this.#last = last;
    return value;
  }

  /** The next caller gets a read that starts after now. */
  forget(): void {
    this.#last = undefined;
  }
}
