import type { Config } from "../config/config.js";
import type { Table, Tables } from "../config/tables.js";
import { type Setup, tableFrom } from "../state/setup.js";
import type { Sql } from "../state/sql.js";

/** The tables whose declared `columns` a load goes by: those of the rules in force, which can change while a loader runs. */
export class DeclaredColumns {
  readonly #tables: Map<string, Table>;
  #setups = "";

  constructor(private readonly config: Pick<Config, "tables" | "sources">) {
    this.#tables = new Map(config.tables);
  }

  /** Always the same map, so that a warehouse that is open sees each change. */
  get tables(): Tables {
    return this.#tables;
  }

  /** Call it after a load has chosen its batches, so that the rules are no older than those that made them. */
  async follow(sql: Sql): Promise<void> {
    const sources = await sql.tuples<[string, string]>("select name, setup from sources order by id");
    const setups = sources.join("\n");
    if (setups === this.#setups) return;
    this.#setups = setups;
    // A source that has left the configuration keeps the rules that it last ran with, so the others overrule it.
    const rank = ([name]: [string, string]): number => Number(this.config.sources.has(name));
    for (const [, text] of sources.sort((a, b) => rank(a) - rank(b))) {
      const { tables }: Setup = JSON.parse(text);
      for (const table of tables) this.#tables.set(table.name, tableFrom(table));
    }
  }
}
