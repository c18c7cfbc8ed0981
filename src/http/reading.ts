const FRESH_MS = 250;
const WAIT_MS = 5000;

/** Something read from the state for many callers: one read at a time, shared while fresh, and no endless wait. */
export class Reading<T> {
  #last: Promise<T> | undefined;
  #staleAt = 0;

  constructor(
    private readonly load: () => Promise<T>,
    private readonly freshMs: number = FRESH_MS,
  ) {}

  read(): Promise<T> {
    if (this.#last === undefined || performance.now() > this.#staleAt) {
      this.#staleAt = Number.POSITIVE_INFINITY;
      this.#last = new Promise<T>((resolve, reject) => {
        const timer = setTimeout(() => reject(new Error("The state does not answer.")), WAIT_MS).unref();
        this.load()
          .then(resolve, reject)
          .finally(() => {
            clearTimeout(timer);
            this.#staleAt = performance.now() + this.freshMs;
          });
      });
    }
    return this.#last;
  }
}
