import type { Difference } from "../router/rules-diff.js";
import type { RoutingConfig, SetupChange } from "../router/setup-changes.js";

/** How a configuration differs from the rules in force. It holds names, and never a row's values. */
export interface ConfigChanges {
  /** The sources whose rules would change in any way, new and removed ones included. */
  readonly sources: readonly string[];
  readonly differences: readonly ({ readonly source: string } & Pick<Difference, "table" | "part">)[];
  readonly removed_tables: readonly { readonly source: string; readonly table: string }[];
  readonly removed_sources: readonly string[];
}

export function summarize(changes: readonly SetupChange[], config: RoutingConfig): ConfigChanges {
  const sources = changes.map(({ name }) => name);
  return {
    sources,
    differences: changes.flatMap(({ name: source, differences }) =>
      differences.map(({ table, part }) => ({ source, table, part })),
    ),
    removed_tables: changes.flatMap(({ name: source, tables }) => tables.removed.map((table) => ({ source, table }))),
    removed_sources: sources.filter((name) => !config.sources.has(name)),
  };
}
