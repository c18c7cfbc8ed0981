import { UsageError } from "../base/errors.js";

/** An import's refusal of one line. `origin` is where it was asked for: `FILE:LINE`, a query's row, or a command. */
export class Refusal extends UsageError {
  constructor(
    readonly origin: string,
    readonly reason: string,
    /** The origins of the lines that it contradicts. More may join until the import has judged all of its lines. */
    readonly rivals: readonly string[] = [],
  ) {
    super(`${origin}: ${reason}`);
  }
}

/** A file is refused whole, at its first bad line. A query collects its refusals, and goes on. */
export type OnRefusal = (refusal: Refusal) => void;

export function refuseAll(refusal: Refusal): never {
  throw refusal;
}

/** Calls `judge` for each line, and hands the refusals that it throws to `onRefusal`. */
export function judgeEach<T>(lines: Iterable<T>, onRefusal: OnRefusal, judge: (line: T) => void): void {
  for (const line of lines) {
    try {
      judge(line);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      onRefusal(error);
    }
  }
}

/** Things that can have only one value, such as a tenant's company. */
export class Claims {
  readonly #held: Map<string, { readonly value: string; readonly origins?: string[] }>;

  /** `settled` are the values that the registries have, and that no line replaces. */
  constructor(settled: readonly (readonly [key: string, value: string])[]) {
    this.#held = new Map(settled.map(([key, value]) => [key, { value }]));
  }

  claim(key: string, value: string, origin: string, reasonAgainst: (other: string) => string): void {
    const held = this.#held.get(key) ?? { value, origins: [] };
    if (held.value !== value) throw new Refusal(origin, reasonAgainst(held.value), held.origins);
    held.origins?.push(origin);
    this.#held.set(key, held);
  }
}
