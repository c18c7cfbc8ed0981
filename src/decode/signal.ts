import type { JsonObject } from "../values/json.js";
import type { Tail } from "./tail.js";

/** A request for a snapshot. One of some rows looks just like one of all, and only its request shows the filter. */
export interface Signal {
  readonly account: string;
  readonly time: number | null;
  /** The full names of its tables, in lower case. Null if it gives patterns. */
  readonly collections: readonly string[] | null;
  readonly filtered: boolean;
}

const COLLECTIONS = /"data-collections"\s*:\s*\[([^[\]]*)\]/;
const PLAIN_NAMES = /^[\w\s.,-]+$/;

/** The request that a new row of Debezium's signal table makes, if any. */
export function signalOf(
  { op, row, coordinates }: Tail & { readonly row: JsonObject | null },
  account: string | null,
): Signal | undefined {
  if (op !== "c" || account === null || row?.type !== "execute-snapshot") return undefined;
  const data = String(row.data);
  const names = COLLECTIONS.exec(data)?.[1]?.replaceAll(/["\\]/g, "") ?? "";
  const collections = PLAIN_NAMES.test(names) ? names.toLowerCase().split(",") : null;
  return { account, time: coordinates.version.time, collections, filtered: data.includes("additional-condition") };
}

export function mayName({ collections }: Signal, table: string): boolean {
  return collections?.some((name) => `.${name.trim()}`.endsWith(`.${table.toLowerCase()}`)) ?? true;
}
