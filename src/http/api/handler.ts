import type { Control } from "../../operations/control.js";
import type { Token } from "../guards.js";
import type { Endpoint, Input, Output } from "./contract.js";
import type { Views } from "./views.js";

export interface Context {
  /** Its actor is the token. */
  readonly control: Control;
  readonly token: Token;
  readonly views: Views;
  /** Runs operations in one transaction, which a dry run rolls back. */
  change<T>(work: (control: Control) => Promise<T>): Promise<T>;
}

/** Those of the endpoints whose path starts with one of `Paths`. */
export type Handlers<Paths extends string> = {
  readonly [E in Extract<Endpoint, `${string} /${Paths}${string}`>]: (
    input: Input<E>,
    context: Context,
  ) => Promise<Output<E>>;
};

export class HttpError extends Error {
  constructor(
    readonly statusCode: number,
    message: string,
  ) {
    super(message);
  }
}

interface Paging {
  readonly search?: string;
  readonly offset: number;
  readonly limit: number;
}

/** One page of the records that have the searched text in one of their names. */
export function pageOf<T>(
  all: readonly T[],
  { search = "", offset, limit }: Paging,
  namesOf: (record: T) => readonly (string | null)[],
): { readonly items: T[]; readonly total: number } {
  const wanted = search.toLowerCase();
  const found =
    wanted === "" ? all : all.filter((one) => namesOf(one).some((name) => name?.toLowerCase().includes(wanted)));
  return { items: found.slice(offset, offset + limit), total: found.length };
}

/** What an import's refusal calls a line, in place of a file and a line number. */
export function asLines<T>(field: string, records: readonly T[]): (T & { line: number; origin: string })[] {
  return records.map((record, at) => ({
    ...record,
    line: at + 1,
    origin: records.length === 1 ? "Refused" : `${field}.${at}`,
  }));
}

/** A dry run's revision is rolled back with it. */
export function written<T extends { readonly revision: number | null }>(
  result: T,
  { dry_run }: { readonly dry_run: boolean },
): Omit<T, "revision"> & { readonly revision: number | null } {
  return { ...result, revision: dry_run ? null : result.revision };
}
