const FRESH_MS = 250;
const WAIT_MS = 5000;

/** Something read for many callers: one read at a time, shared while fresh, and no endless wait. */
export class Reading<T> {
  #last: { readonly value: Promise<T>; staleAt: number } | undefined;

  constructor(
    private readonly load: () => Promise<T>,
    private readonly freshMs: (tookMs: number) => number = () => FRESH_MS,
    private readonly from: string = "The state",
  ) {}

  read(): Promise<T> {
    if (this.#last !== undefined && performance.now() <= this.#last.staleAt) return this.#last.value;
    const startedAt = performance.now();
    const value = new Promise<T>((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`${this.from} does not answer.`)), WAIT_MS).unref();
      this.load()
        .then(resolve, reject)
        .finally(() => {
          clearTimeout(timer);
          last.staleAt = performance.now() + this.freshMs(performance.now() - startedAt);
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
