import type { Moved } from "../config/fields.js";
import type { Tables } from "../config/tables.js";
import type { Problem } from "../model/problem.js";
import type { JsonObject } from "../values/json.js";
import { storable } from "../values/key.js";

/** Where in the source a table is. */
export interface Home {
  /** Null in MySQL, which has no level above the schema. */
  readonly database: string | null;
  /** PostgreSQL's schema, or MySQL's database. */
  readonly schema: string | null;
}

export function homeOf({ db, schema }: JsonObject): Home {
  const database = typeof db === "string" && db !== "" ? db : null;
  return typeof schema === "string" && schema !== "" ? { database, schema } : { database: null, schema: database };
}

/** The name that a table's home had before the moves that its source declares. */
export function firstHomeOf(home: Home, table: string, moves: readonly Moved[]): Home {
  let { database, schema } = home;
  for (const { from, to, tables } of moves.toReversed()) {
    if (tables !== undefined && !tables.includes(table)) continue;
    if (database === to) database = from;
    else if (schema === to) schema = from;
  }
  return { database, schema };
}

/** The entries of `ignore_tables`: `TABLE`, `SCHEMA.TABLE` or `DATABASE.SCHEMA.TABLE`, with `*` for any characters. */
export class IgnoredTables {
  readonly #names: ReadonlySet<string>;
  readonly #bare: readonly (readonly string[])[];
  readonly #qualified: readonly (readonly string[])[];

  constructor(entries: readonly string[]) {
    const patterns = entries.filter((one) => one.includes("*"));
    this.#names = new Set(entries);
    this.#bare = patterns.filter((one) => !one.includes(".")).map((one) => one.split("*"));
    this.#qualified = patterns.filter((one) => one.includes(".")).map((one) => one.split("*"));
  }

  get hasFullPatterns(): boolean {
    return this.#qualified.length > 0;
  }

  names(home: Home, table: string): boolean {
    const names = this.#names;
    return names.size > 0 && (names.has(table) || fullNames(home, table).some((name) => names.has(name)));
  }

  /** A pattern never takes a configured table's own events, so ask this only about events that would be held. */
  matches(home: Home, table: string): boolean {
    return this.#bare.some((pieces) => fits(table, pieces)) || this.matchesInFull(home, table);
  }

  matchesInFull(home: Home, table: string): boolean {
    return this.#qualified.some((pieces) => fullNames(home, table).some((name) => fits(name, pieces)));
  }
}

function fullNames({ database, schema }: Home, table: string): string[] {
  return database === null ? [`${schema}.${table}`] : [`${schema}.${table}`, `${database}.${schema}.${table}`];
}

/** `pieces` are what lies between a pattern's stars. */
function fits(name: string, pieces: readonly string[]): boolean {
  const [first = "", last = ""] = [pieces[0], pieces.at(-1)];
  let at = first.length;
  for (const piece of pieces.slice(1, -1)) {
    const found = name.indexOf(piece, at);
    if (found < 0) return false;
    at = found + piece.length;
  }
  return name.startsWith(first) && name.endsWith(last) && at <= name.length - last.length;
}

const PARTITION = /^(.{1,128}?)_(?:(?:p|y|part_?)?\d[\d_a-z]*|default)$/i;
/** The copies that gh-ost and pt-online-schema-change make. */
const HELPER = /^_(.{1,128})_(gho|ghc|del|new|old)$/;

/** Says what a table that is not configured seems to be. It is never routed on that. */
export function problemOfUnlisted(name: string, tables: Tables): Problem {
  const table = storable(name);
  const [, root = ""] = PARTITION.exec(name) ?? [];
  if (tables.has(root)) return { code: "unlisted_partition", table, root };
  const [, original = "", ending = ""] = HELPER.exec(name) ?? [];
  return tables.has(original) ? { code: "unlisted_copy", table, ending } : { code: "unlisted_table", table };
}
