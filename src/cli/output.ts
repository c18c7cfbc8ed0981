import { once } from "node:events";
import type { DatabaseName } from "../state/registries.js";
import { type Json, stringifyExact } from "../values/json.js";

export interface Flags {
  readonly json?: boolean;
}

export async function print(text: string): Promise<void> {
  if (!process.stdout.write(`${text}\n`)) await once(process.stdout, "drain");
}

/** Keeps users' text from moving the cursor or breaking a line. */
export function printable(text: string): string {
  return text.replace(
    /\p{Cc}|[\u202a-\u202e\u2066-\u2069]/gu,
    (one) => `\\u${one.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function toJson(value: unknown): string {
  return stringifyExact(value as Json);
}

/** Prints a result as JSON for scripts, or as lines for people. */
export function report(flags: Flags, result: unknown, ...lines: readonly (string | false)[]): Promise<void> {
  return print(
    flags.json ? toJson(result) : lines.flatMap((line) => (line === false ? [] : printable(line))).join("\n"),
  );
}

export type Cell = string | number | boolean | null | undefined;
export type Column<T> = readonly [heading: string, cell: (record: T) => Cell];
type Records<T> = Iterable<T> | AsyncIterable<T>;

/** Streams records as a JSON array, or as a table. */
export async function list<T>(
  flags: Flags,
  records: Records<T>,
  columns: readonly Column<T>[],
  none: string,
): Promise<void> {
  if (flags.json) await printArray(records);
  else if ((await printTable(records, columns)) === 0) await print(none);
}

export async function printArray<T>(records: Records<T>, write: (record: T) => string = toJson): Promise<void> {
  let last: string | undefined;
  for await (const record of records) {
    await print(last === undefined ? "[" : `${last},`);
    last = write(record);
  }
  await print(last === undefined ? "[]" : `${last}\n]`);
}

const ROWS_MEASURED = 200;
const MAX_PADDING = 60;

/** The first rows set the widths, so that a long list needs no memory. Gives the number of rows. */
export async function printTable<T>(records: Records<T>, columns: readonly Column<T>[]): Promise<number> {
  let widths: number[] | undefined;
  let rows: Cell[][] = [];
  let numeric: boolean[] = [];
  let count = 0;
  const text = (cell: Cell): string => printable(String(cell ?? "-"));
  const flush = async (): Promise<void> => {
    if (rows.length === 0) return;
    if (widths === undefined) {
      numeric = columns.map((_, at) => rows.some((row) => typeof row[at] === "number"));
      rows.unshift(columns.map(([heading]) => heading));
      widths = columns.map((_, at) => Math.min(MAX_PADDING, Math.max(...rows.map((row) => text(row[at]).length))));
    }
    const pad = (cell: Cell, at: number): string => text(cell)[numeric[at] ? "padStart" : "padEnd"](widths?.[at] ?? 0);
    await print(rows.map((row) => row.map(pad).join("  ").trimEnd()).join("\n"));
    rows = [];
  };
  for await (const record of records) {
    count++;
    if (rows.push(columns.map(([, cell]) => cell(record))) === ROWS_MEASURED) await flush();
  }
  await flush();
  return count;
}

export function plural(count: number, one: string, many: string = `${one}s`): string {
  return `${count.toLocaleString("en-US")} ${count === 1 ? one : many}`;
}

export function describeDatabase({ tenant_database, warehouse }: DatabaseName): string {
  return `${tenant_database} on ${warehouse}`;
}

export function age(seconds: number | null): string {
  if (seconds === null) return "-";
  const [size, unit] = (
    [
      [86_400, "d"],
      [3600, "h"],
      [60, "m"],
    ] as const
  ).find(([one]) => seconds >= 2 * one) ?? [1, "s"];
  return `${Math.round(seconds / size)}${unit}`;
}

export const WHEN_CARRIED_OUT: string = 'The running pipeline, or the next "tenant-cdc run", carries this out.';
