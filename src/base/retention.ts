const MAX_INTERVAL_MS = 6 * 3_600_000;

/** How often to look for what has become older than `retain`. Each look reads all that there is, so it is rare. */
export function expiryIntervalOf(retainMs: number): number {
  return Math.min(Math.max(retainMs / 10, 1000), MAX_INTERVAL_MS);
}
