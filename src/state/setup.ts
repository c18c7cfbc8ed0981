import type { AccountRule, Moved } from "../config/fields.js";
import type { Table, Tables } from "../config/tables.js";
import { IgnoredTables } from "../decode/table-names.js";
import type { Rules } from "../ownership/rules.js";
import { deriveRules } from "../ownership/rules.js";
import type { Encoding } from "../values/encoding.js";
import type { Sql } from "./sql.js";

/** A table's rules, as JSON can hold them. */
export interface Definition extends Omit<Table, "columns"> {
  readonly name: string;
  /** The declared types that decide which row or store a value names. */
  readonly numbers: readonly (readonly [column: string, Encoding])[];
  readonly columns: readonly (readonly [column: string, type: string])[];
}

/** The rules in force for a source: the part of the configuration that routing depends on. Routers follow this, not the file. */
export interface Setup {
  readonly account: AccountRule | null;
  readonly order?: "arrival";
  readonly moved?: readonly Moved[];
  readonly tables: readonly Definition[];
  readonly ignored: readonly string[];
  /** Tables that have left the configuration. Until that is applied, their rows stay, and still follow their owners. */
  readonly former: readonly Definition[];
}

export function tableFrom({ name, numbers, columns, ...rules }: Definition): Table {
  return { ...rules, columns: new Map(columns) };
}

/** From a source's stored setup. */
export function rulesOf(setup: string): Rules {
  const { account, order, moved = [], tables, ignored, former }: Setup = JSON.parse(setup);
  const byName = (all: readonly Definition[]): Tables => new Map(all.map((one) => [one.name, tableFrom(one)]));
  return deriveRules({
    account: account ?? undefined,
    tables: byName(tables),
    formerTables: byName(former),
    ignoreTables: new IgnoredTables(ignored),
    moves: moved,
    trustsArrival: order === "arrival",
  });
}

/** Each table's rules in force, former tables included. Right after an apply, all sources have the same. */
export async function readTablesInForce(sql: Sql): Promise<Tables> {
  const all = (await sql.tuples<[string]>("select setup from sources order by id")).map(([setup]) => rulesOf(setup));
  return new Map([
    ...all.flatMap(({ formerTables }) => [...formerTables]),
    ...all.flatMap(({ tables }) => [...tables]),
  ]);
}
