import pg from "pg";
import { codeOf } from "../../base/errors.js";
import { MAX_MESSAGE_BYTES } from "../../base/limits.js";
import { pageKeyOf } from "./catalog.js";
import { type Change, changesKey } from "./changes.js";
import { identifier, sqlName } from "./identity.js";
import type { Layout } from "./layout.js";
import { textOf, UNCHANGED, type Value } from "./pgoutput.js";
import { Visibility } from "./positions.js";
import type { Session } from "./session.js";

export const FIRST_PAGE_ROWS: number = 500;
const MAX_PAGE_ROWS = 6000;
const PAGE_BYTES = 4 * 1024 * 1024;
/** A page whose rows are much larger than the last one's ends here. */
const MAX_PAGE_BYTES = 4 * PAGE_BYTES;

const NEWLINE = 10;
const TAB = 9;
const ESCAPES: Readonly<Record<string, string>> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

/** A row's page key, as the server prints it. */
export type PageKey = readonly string[];

/** Which rows of a table to read. */
export type Selection =
  | { readonly after: PageKey | null; readonly limit: number; readonly partition?: number }
  | { readonly keys: readonly PageKey[] };

/** Rows of one table in the order of its page key, as one statement saw them. */
export class Page {
  /** By place, what changes have made of rows since. Null for a row that has gone. */
  readonly #changed = new Map<number, Value[] | null>();
  #places: Map<string, number> | undefined;
  /** False once a change has come that the rows cannot take. The page must be read again. */
  isUsable = true;

  private constructor(
    readonly layout: Layout,
    readonly visibility: Visibility,
    private readonly rows: readonly Value[][],
    /** Whether the selection has no further rows. */
    readonly isLast: boolean,
    /** A good limit for the next page. */
    readonly nextLimit: number,
  ) {}

  /**
   * Reads in a transaction that ends with the page. `isCurrent` is asked once the table can no longer be altered, and if it says
   * no, there is no page.
   */
  static async read(
    session: Session,
    layout: Layout,
    selection: Selection,
    isCurrent: () => Promise<boolean>,
  ): Promise<Page | undefined> {
    const from = `${layout.definition.isPartitioned ? "" : "only "}${sqlName(layout.definition)}`;
    try {
      // The lock comes before the snapshot is taken. To a snapshot from before a rewrite, the table would look empty.
      await session.run(`begin isolation level repeatable read read only; lock table ${from} in access share mode`);
      const visibility = await Visibility.read(session);
      if (!(await isCurrent())) return undefined;
      const limit = "keys" in selection ? selection.keys.length : selection.limit;
      const columns = layout.columns.map(({ name }) => identifier(name));
      const key = (pageKeyOf(layout.definition) ?? []).map(identifier);
      const where = await conditionOf(session, `(${key})`, selection);
      // A bare ORDER BY takes the type's own order, and > takes whichever operator the search path finds. Where those differ, rows
      // would fall between two pages. The row after the page shows that the page is not the last.
      const order = key.map((column) => `${column} using <`);
      const query = `select ${columns} from ${from} where ${where} order by ${order} limit ${limit + 1}`;
      const { rows, bytes, isCut } = await readRows(session, query);
      const nextLimit = Math.max(1, Math.min(MAX_PAGE_ROWS, Math.floor((PAGE_BYTES * rows.length) / (bytes + 1))));
      return new Page(layout, visibility, rows.slice(0, limit), !isCut && rows.length <= limit, nextLimit);
    } catch (error) {
      // The table has been dropped or renamed.
      if (codeOf(error) === "42P01") return undefined;
      throw error;
    } finally {
      // If the connection is lost, the error that says so has been thrown already.
      await session.run("rollback").catch(() => {});
    }
  }

  /** Brings the rows up to a change of their table. Those that the page's statement saw are in them already. */
  apply(change: Change): void {
    const { op, layout, old, values, transaction } = change;
    if (this.visibility.shows(transaction.xid)) return;
    if (op === "t" || layout.signature !== this.layout.signature) {
      this.isUsable = false;
      return;
    }
    this.#places ??= new Map(this.rows.map((row, place) => [layout.keyOf(row), place]));
    const leaves = op === "d" || changesKey(change);
    const place = this.#places.get(layout.keyOf(leaves ? (old ?? []) : values));
    if (place === undefined) return;
    const before = this.#valuesAt(place);
    const after = values.map((value, at) => (value === UNCHANGED ? (before?.[at] ?? null) : value));
    // A key that has left the page stays out of it. Whatever has that key later comes whole in the stream.
    this.#changed.set(place, leaves || before === null ? null : after);
  }

  /** Each row that is left, with the page key that it was read under. */
  entries(): { readonly key: PageKey; readonly values: readonly Value[] }[] {
    return this.rows.flatMap((row, place) => {
      const values = this.#valuesAt(place);
      return values === null ? [] : { key: pageKeyIn(this.layout, row), values };
    });
  }

  get lastKey(): PageKey | undefined {
    const last = this.rows.at(-1);
    return last && pageKeyIn(this.layout, last);
  }

  #valuesAt(place: number): readonly Value[] | null {
    return (this.#changed.has(place) ? this.#changed.get(place) : this.rows[place]) ?? null;
  }
}

export function pageKeyIn({ pageKey }: Layout, values: readonly Value[]): PageKey {
  return pageKey.map((place) => String(values[place]));
}

async function conditionOf(session: Session, key: string, selection: Selection): Promise<string> {
  const literal = (values: PageKey): string => `(${values.map(pg.escapeLiteral)})`;
  if ("keys" in selection) return `${key} in (${selection.keys.map(literal)})`;
  const after = selection.after === null ? "true" : `${key} > ${literal(selection.after)}`;
  if (selection.partition === undefined) return after;
  // A right to read the table is no right to read its partition by name.
  const bounds = "select coalesce(pg_get_partition_constraintdef($1::oid), 'true') as bounds";
  return `${after} and ${(await session.row<{ bounds: string }>(bounds, [selection.partition])).bounds}`;
}

/** Keeps the leading rows, at least one, and lets the rest go by if they are too large together. */
async function readRows(session: Session, query: string): Promise<{ rows: Value[][]; bytes: number; isCut: boolean }> {
  const pieces: Buffer[] = [];
  let size = 0;
  let hasRow = false;
  let isCut = false;
  await session.copy(query, (piece) => {
    isCut ||= hasRow && size >= MAX_PAGE_BYTES;
    if (isCut) return;
    pieces.push(piece);
    size += piece.length;
    hasRow ||= piece.includes(NEWLINE);
  });
  const text = Buffer.concat(pieces);
  const rows: Value[][] = [];
  let start = 0;
  for (let end = text.indexOf(NEWLINE); end >= 0; end = text.indexOf(NEWLINE, start)) {
    rows.push(fieldsOf(text, start, end).map(unescaped));
    start = end + 1;
  }
  return { rows, bytes: start, isCut };
}

function fieldsOf(text: Buffer, start: number, end: number): Value[] {
  if (end - start <= MAX_MESSAGE_BYTES) return text.toString("utf8", start, end).split("\t");
  const line = text.subarray(start, end);
  const fields: Value[] = [];
  for (let from = 0; from <= line.length; ) {
    const tab = line.indexOf(TAB, from);
    const to = tab < 0 ? line.length : tab;
    fields.push(textOf(line, from, to));
    from = to + 1;
  }
  return fields;
}

function unescaped(field: Value): Value {
  if (typeof field !== "string" || !field.includes("\\")) return field;
  return field === "\\N" ? null : field.replace(/\\(.)/gs, (_, letter: string) => ESCAPES[letter] ?? letter);
}
