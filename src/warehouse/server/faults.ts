import pRetry, { type RetryContext } from "p-retry";
import { codeOf, messageOf } from "../../base/errors.js";

export const ATTEMPTS = 8;
export const NO_DATABASE = "3D000";
/** No such database, schema or table. */
export const ABSENT: readonly string[] = [NO_DATABASE, "3F000", "42P01"];
/** Two sessions made the same database, schema, table or role at once. */
export const DUPLICATE: readonly string[] = ["23505", "42P04", "42P06", "42P07", "42710"];
export const DENIED = "42501";
export const IN_USE = "55006";
export const WRONG_PASSWORD: readonly string[] = ["28P01", "28000"];
/** A lock's or a statement's timeout. */
export const TIMED_OUT: readonly string[] = ["55P03", "57014"];
const CONFLICT = /\b(1023|40001|40P01)\b|serializable isolation violation|concurrent(ly updated| transaction)/i;

/** The work gave up its transaction to clear its way, and can now be run again. */
export class StartAgain extends Error {}

export function hasCode(error: unknown, codes: readonly string[]): boolean {
  return codes.includes(codeOf(error) ?? "");
}

export function unless(codes: readonly string[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, codes)) throw error;
  };
}

/** Runs `work` again when it loses a race with another session, or when `alsoIf` says so. */
export function retrying<T>(work: () => Promise<T>, alsoIf?: (error: unknown) => boolean): Promise<T> {
  const shouldRetry = ({ error }: RetryContext): boolean =>
    (codeOf(error) !== undefined && CONFLICT.test(messageOf(error))) ||
    error instanceof StartAgain ||
    alsoIf?.(error) === true;
  return pRetry(() => work(), { retries: ATTEMPTS - 1, minTimeout: 7, randomize: true, shouldRetry });
}
