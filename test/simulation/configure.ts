import type { Config } from "../../src/config/config.js";
import { table, tablesFrom } from "../../src/config/tables.js";
import { configWith } from "../support/pipeline.js";
import { type Table, writtenRules } from "./graph.js";
import type { Policies } from "./policies.js";

const BASE = configWith();

/** What `configWith` gives for these tables, without the time that reading YAML takes. */
export function configFor(tables: readonly Table[], policies?: Policies, retain?: number): Config {
  const rules = writtenRules(tables);
  const written = tables.map(
    (one) =>
      [one.name, { ...table.parse({ ...rules[one.name], ...policies?.written(one) }), columns: new Map() }] as const,
  );
  return { ...BASE, ...(retain && { retain }), tables: tablesFrom(new Map(written), policies?.hashKey) };
}
