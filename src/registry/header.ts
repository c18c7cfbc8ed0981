export interface Columns {
  readonly required: readonly string[];
  /** Each with the names that people write by mistake. Ignoring such a column would apply the default to every row. */
  readonly optional: Readonly<Record<string, readonly string[]>>;
}

export function missingColumns(cells: readonly string[], { required }: Columns): string[] {
  const names = new Set(cells.map(plain));
  return required.filter((column) => !names.has(plain(column)));
}

export function howToName(columns: Columns): string {
  const optional = Object.keys(columns.optional).join(", ");
  return `Name the columns ${columns.required.join(", ")}${optional && `, and optionally ${optional}`}.`;
}

/** Where each column is, of those that the header has. */
export function placesOf(
  cells: readonly string[],
  columns: Columns,
  refusal: (message: string) => Error,
): Map<string, number> {
  const names = cells.map(plain);
  const places = new Map<string, number>();
  for (const column of [...columns.required, ...Object.keys(columns.optional)]) {
    const place = names.indexOf(plain(column));
    if (place !== names.lastIndexOf(plain(column))) throw refusal(`the header has ${column} twice. Remove one.`);
    if (place >= 0) places.set(column, place);
  }
  for (const [column, mistakes] of Object.entries(columns.optional)) {
    if (places.has(column)) continue;
    const meant = [column, ...mistakes].map(plain);
    const place = names.findIndex(
      (name) => meant.includes(name) || isTypo(name, plain(column), column.length > 6 ? 2 : 1),
    );
    if (place < 0) continue;
    throw refusal(
      `the column ${JSON.stringify(cells[place])} looks like ${column}, but would be ignored. Name it ${column}, or remove it.`,
    );
  }
  return places;
}

/** "Store GUID", "storeGuid" and "store_guid" are one name. */
export function plain(name: string): string {
  return name.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
}

/** Whether at most `edits` added, dropped, changed or swapped letters turn one name into the other. */
function isTypo(a: string, b: string, edits: number): boolean {
  if (a === b) return true;
  if (a[0] === b[0]) return isTypo(a.slice(1), b.slice(1), edits);
  if (edits === 0) return false;
  const rest = (fromA: number, fromB: number): boolean => isTypo(a.slice(fromA), b.slice(fromB), edits - 1);
  return rest(1, 0) || rest(0, 1) || rest(1, 1) || (a[0] === b[1] && a[1] === b[0] && rest(2, 2));
}
