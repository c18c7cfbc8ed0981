/** A broken promise. Failing seeds are grouped by `kind`. */
export class Violation extends Error {
  constructor(
    readonly kind: string,
    detail: string,
  ) {
    super(`${kind}: ${detail}`);
  }
}

export function expectEqual(kind: string, found: unknown, expected: unknown) {
  const [is, should] = [JSON.stringify(found), JSON.stringify(expected)];
  if (is !== should) throw new Violation(kind, `${is}, and not ${should}`);
}
