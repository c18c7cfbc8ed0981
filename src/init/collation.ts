import type { CatalogTable } from "./catalog.js";
import { listOf } from "./names.js";
import type { TablePlan } from "./rule.js";

/** Whether a table needs `ignore_case`, with a note for each way in which its key would still compare differently. */
export function caseRuleOf(table: CatalogTable, isPointedAt: boolean): Pick<TablePlan, "ignoreCase" | "notes"> {
  const texts = table.columns.flatMap(({ name, type, collation }) =>
    collation && table.key.includes(name) ? [{ name, type, ...collation }] : [],
  );
  // If one column of the key tells "a" from "A", the setting would make one row of two, perhaps of two customers.
  const ignoreCase = texts.length > 0 && texts.every(({ ignoresCase }) => ignoresCase);
  const stricter = texts.filter(({ ignoresEndSpaces }) => ignoreCase && !ignoresEndSpaces);
  const looser = texts.filter(
    ({ type, ignoresCase, ignoresEndSpaces, ignoresMore }) =>
      ignoresMore || (!ignoreCase && (ignoresCase || (ignoresEndSpaces && type === "text"))),
  );
  const notes: string[] = [];
  if (stricter.length > 0) {
    notes.push(
      `ignore_case also disregards trailing spaces, which the database does not in ${listOf(stricter.map(({ name }) => name))}. ` +
        "Remove it if two keys can differ only in those, or they become one row.",
    );
  }
  if (looser.length > 0 && isPointedAt) {
    const differences = ignoreCase
      ? "such as in accents, which ignore_case does not fold"
      : "in case, accents or end spaces";
    notes.push(
      `The database may match ${listOf(looser.map(({ name }) => name))} to a text that differs, ${differences}. ` +
        "A row that spells this key in such a way does not find it here.",
    );
  }
  return { ignoreCase, notes };
}
