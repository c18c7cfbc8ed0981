import type { Config } from "../../src/config/config.js";
import { table, tablesFrom } from "../../src/config/tables.js";
import { configWith } from "../support/pipeline.js";
import { type Table, writtenRules } from "./graph.js";

const BASE = configWith();

/** What `configWith` gives for these tables, without the time that reading YAML takes. */
export function configFor(tables: readonly Table[]): Config {
  const written = Object.entries(writtenRules(tables)).map(
    ([name, rules]) => [name, { ...table.parse(rules), columns: new Map() }] as const,
  );
  return { ...BASE, tables: tablesFrom(new Map(written)) };
}
