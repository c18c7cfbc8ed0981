import { groupBy } from "../base/group-by.js";
import type { CatalogColumn, CatalogTable } from "./catalog.js";
import { readsEnvironment } from "./names.js";

/** Columns such as `owner_type` and `owner_id`, of which the first says which table the second points at. */
export interface Pair {
  readonly type: string;
  readonly id: string;
}

const PLURALS: ReadonlyMap<string, string> = new Map([
  ["person", "people"],
  ["child", "children"],
]);

/** `ticket_id`, `ticketId` and `TicketID` all have the words "ticket" and "id". */
export function wordsOf(name: string): string[] {
  const spaced = name.replace(/([\p{Ll}\d])(\p{Lu})/gu, "$1 $2").toLowerCase();
  return spaced.match(/[\p{L}\d]+/gu) ?? [];
}

/** The words before a column's last one, if that is `ending`. */
function stemOf(column: string, ending: string): string[] {
  const words = wordsOf(column);
  return words.at(-1) === ending ? words.slice(0, -1) : [];
}

/** The columns that are named as links are, and for which the database declares no target. */
export function undeclaredIds(table: CatalogTable): string[] {
  const declared = new Set(table.foreignKeys.flatMap(({ columns }) => columns));
  return table.columns
    .filter((column) => isUsable(column) && !declared.has(column.name) && stemOf(column.name, "id").length > 0)
    .map(({ name }) => name);
}

export function pairsOf(table: CatalogTable): Pair[] {
  const texts = table.columns.filter((column) => isUsable(column) && column.collation !== undefined);
  return undeclaredIds(table).flatMap((id) => {
    const type = texts.find(({ name }) => stemOf(name, "type").join() === stemOf(id, "id").join());
    return type ? [{ type: type.name, id }] : [];
  });
}

function isUsable({ name, streamed }: CatalogColumn): boolean {
  return streamed && !readsEnvironment(name);
}

/** What Rails would write in a type column for a row of this table: `SlaPolicy` for `sla_policies`. */
export function classNameOf({ name }: CatalogTable): string {
  if (/^\p{Lu}\p{Ll}/u.test(name)) return name;
  const words = wordsOf(name);
  const last = words.pop() ?? "";
  const singular =
    [...PLURALS].find(([, plural]) => plural === last)?.[0] ??
    last.replace(/ies$/, "y").replace(/(ss|x|ch|sh|tus)es$|([^su])s$/, "$1$2");
  return [...words, singular].map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join("");
}

/** Whether a column could hold a table's key, going by their types. */
export function canPointAt(from: CatalogTable, column: string, target: CatalogTable): boolean {
  const [key, ...rest] = target.key;
  if (key === undefined || rest.length > 0) return false;
  const [held, wanted] = [familyOf(from, column), familyOf(target, key)];
  return held === wanted || (held === "text" && wanted === "uuid");
}

function familyOf({ columns }: CatalogTable, column: string): string | undefined {
  const type = columns.find(({ name }) => name === column)?.type;
  return type
    ?.replace(/^(tiny|small|medium|big)?int(eger)?( unsigned)?$/, "integer")
    .replace(/^char(\(\d+\))?$/, "text");
}

/** Finds tables by the names that frameworks derive from theirs. */
export class TableNames {
  readonly #tables: ReadonlyMap<string, readonly CatalogTable[]>;

  constructor(tables: readonly CatalogTable[]) {
    this.#tables = groupBy(tables, ({ name }) => wordsOf(name).join(""));
  }

  /** The table that a column such as `ticket_id` or `firstTicketId` is named after, if it can hold that table's key. */
  targetOf(from: CatalogTable, column: string): CatalogTable | undefined {
    const target = this.find(from, stemOf(column, "id"));
    return target && canPointAt(from, column, target) ? target : undefined;
  }

  /** The table named by the longest ending of `words`, in the singular or the plural. */
  find(from: CatalogTable, words: readonly string[]): CatalogTable | undefined {
    for (let start = 0; start < words.length; start++) {
      const stem = words.slice(start).join("");
      const irregular = words.slice(start).map((word) => PLURALS.get(word) ?? word);
      const forms = new Set([stem, `${stem}s`, `${stem}es`, stem.replace(/y$/, "ies"), irregular.join("")]);
      const all = [...forms].flatMap((form) => this.#tables.get(form) ?? []);
      const near = all.filter(({ schema }) => schema === from.schema);
      const found = near.length > 0 ? near : all;
      if (found.length > 0) return found.length === 1 ? found[0] : undefined;
    }
    return undefined;
  }
}
