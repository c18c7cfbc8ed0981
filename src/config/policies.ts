import type { Mistake } from "./relations.js";
import { historyTableOf, POLICY_LISTS, type WrittenTables } from "./tables.js";

/** `exclude` and `hash` match a name in any case and with any padding, as a slip there would deliver the column. */
export function looseName(column: string): string {
  return column.trim().toLowerCase();
}

/** What is wrong with the tables' column policies and histories. */
export function policyMistakes(tables: WrittenTables, hasHashKey: boolean): Mistake[] {
  const mistakes: Mistake[] = [];
  for (const [name, table] of tables) {
    const report = (part: string, message: string): void => {
      mistakes.push({ path: ["tables", name, part], message });
    };
    const shared = (a: readonly string[] = [], b: readonly string[] = []): string[] =>
      a.filter((column) => b.some((other) => looseName(other) === looseName(column)));
    for (const list of ["exclude", "hash"] as const) {
      for (const column of shared(table[list], table.key))
        report(list, `"${column}" is part of the key, which is always delivered as it is. Remove it from ${list}`);
    }
    for (const list of ["include", "hash", "allow"] as const) {
      for (const column of shared(table[list], table.exclude))
        report(list, `"${column}" is also under exclude. Keep one`);
    }
    for (const column of shared(table.allow, table.hash)) report("allow", `"${column}" is also under hash. Keep one`);
    for (const column of table.allow ?? []) {
      if (table.include?.includes(column) === false)
        report("allow", `"${column}" is not under include, which has the last word. Move it there`);
    }
    for (const list of POLICY_LISTS) {
      // "exclude: a, b" is one name to YAML, and would leave both columns as they are.
      const joined = table[list]?.length === 1 && table[list][0]?.includes(",") && !table.columns.has(table[list][0]);
      if (joined)
        report(list, "is one name with a comma in it. Write a list as [a, b], or declare that name under columns");
    }
    if (table.hash !== undefined && !hasHashKey) {
      const next = `Add hash_key: "\${HASH_KEY}" at the top level, and make its value with "openssl rand -hex 32"`;
      report("hash", `needs a key to hash with. ${next}`);
    }
    const twin = table.history
      ? [...tables.keys()].find((one) => looseName(one) === looseName(historyTableOf(name)))
      : undefined;
    if (twin !== undefined)
      report("history", `would make a second table named ${twin}. Turn it off, or leave that table out`);
  }
  return mistakes;
}
