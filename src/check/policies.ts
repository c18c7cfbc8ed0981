import { FatalError } from "../base/errors.js";
import { looseName } from "../config/policies.js";
import { POLICY_LISTS } from "../config/tables.js";
import type { CatalogTable } from "../init/catalog.js";
import { fullName, quoted } from "../init/names.js";
import type { SourceDatabase } from "./database.js";
import { nearestName } from "./nearest.js";

type List = (typeof POLICY_LISTS)[number];

/**
 * Tests that each name in a column policy is a column of its table. A slip under `exclude` or `hash` delivers the
 * column that was meant, and so fails. One under `include` or `allow` only withholds it, and so is only reported.
 */
export function probePolicies({ found }: SourceDatabase): string {
  const unknownUnder = (...lists: List[]): string[] =>
    found.flatMap(({ table, entry }) => lists.flatMap((list) => unknownNames(table, list, entry.policy[list] ?? [])));
  const leaking = unknownUnder("exclude", "hash");
  const idle = unknownUnder("include", "allow");
  const reported = idle.length > 0 ? ["These names deliver nothing:", ...idle] : [];
  if (leaking.length > 0) {
    const advice = "Correct or remove each such name, since a misspelt one does not protect its column.";
    throw new FatalError([...leaking, advice, ...reported].join(" "));
  }
  if (idle.length > 0) return reported.join(" ");
  const tested = found.filter(({ entry }) => POLICY_LISTS.some((list) => entry.policy[list])).length;
  return tested > 0 ? `every name is a column, in ${tested} table(s)` : "none of these tables has a column policy";
}

/** A sentence for each name of one list that the table lacks, matched as a running pipeline matches it. */
function unknownNames(table: CatalogTable, list: List, names: readonly string[]): string[] {
  const fold = (name: string): string => (list === "exclude" || list === "hash" ? looseName(name) : name);
  const columns = table.columns.map(({ name }) => name);
  const existing = new Set(columns.map(fold));
  const listed = new Set(names.map(fold));
  const unlisted = columns.filter((column) => !listed.has(fold(column)));
  return names
    .filter((name) => !existing.has(fold(name)))
    .map((name): string => {
      const nearest = nearestName(name, unlisted);
      const hint = nearest === undefined ? "" : ` Did you mean ${quoted(nearest)}?`;
      return `${fullName(table)} has no column ${quoted(name)}, which is under ${list}.${hint}`;
    });
}
