import { FatalError } from "../../base/errors.js";
import { plainValue } from "../../values/key-value.js";
import type { CsvRow } from "../csv-table.js";
import { type Columns, howToName, missingColumns, placesOf } from "../header.js";
import { judgeEach, Refusal } from "../refusal.js";
import type { Cell, Result } from "./result.js";

/** A query's rows, read as the lines of a file are. */
export interface QueryLines<Line> {
  readonly lines: readonly (Line & { readonly origin: string })[];
  readonly unreadable: readonly { readonly row: CsvRow; readonly refusal: Refusal }[];
}

export const NO_LINES: QueryLines<never> = { lines: [], unreadable: [] };

/** More than a cell may have, so that two rows which can be imported never have one name. */
const MAX_SHOWN = 300;

/**
 * A row is named by its values. The rows are sorted by those and repeats are dropped, so the order that the database
 * happens to give them in changes nothing. Throws if the query has the wrong columns.
 */
export function linesOf<Line>(
  setting: string,
  { columns: given, rows }: Result,
  columns: Columns,
  lineOf: (row: CsvRow) => Line,
): QueryLines<Line> {
  const names = given.map(({ name }) => name);
  const mistake = (message: string): Error => new FatalError(`${setting}: ${message}`);
  const missing = missingColumns(names, columns);
  if (missing.length > 0) throw mistake(`the query lacks ${missing.join(", ")}. ${howToName(columns)}`);
  const places = placesOf(names, columns, mistake);

  const byOrigin = new Map<string, readonly Cell[]>();
  for (const cells of rows) {
    let origin = setting;
    for (const [column, place] of places) origin += ` ${column}=${shown(textOf(cells[place], column))}`;
    byOrigin.set(origin, cells);
  }
  const lines: (Line & { origin: string })[] = [];
  const unreadable: { row: CsvRow; refusal: Refusal }[] = [];
  for (const [at, origin] of [...byOrigin.keys()].sort().entries()) {
    const cells = byOrigin.get(origin) ?? [];
    const written = (column: string): string => textOf(cells[places.get(column) ?? -1], column);
    const isPadded = (column: string): boolean => given[places.get(column) ?? -1]?.padded === true;
    const row: CsvRow = {
      line: at + 1,
      short: false,
      exact: true,
      // Only padding goes. In a VARCHAR, "west " and "west" may be the stores of two customers.
      cell: (column) => (isPadded(column) ? written(column).replace(/ +$/, "") : written(column)),
      padded: (column) => (isPadded(column) && written(column).endsWith(" ") ? written(column) : undefined),
      refusal: (message) => new Refusal(origin, message),
    };
    judgeEach(
      [row],
      (refusal) => unreadable.push({ row, refusal }),
      () => lines.push({ ...lineOf(row), origin }),
    );
  }
  return { lines, unreadable };
}

/** A binary store is spelt as an event has it: in base64, or as a UUID if it has 16 bytes. */
function textOf(cell: Cell | undefined, column: string): string {
  if (!Buffer.isBuffer(cell)) return cell ?? "";
  return column === "store_guid" ? plainValue(cell.toString("base64")) : cell.toString();
}

function shown(text: string): string {
  return /^[\w.:/@+-]{1,300}$/.test(text) ? text : JSON.stringify(text.slice(0, MAX_SHOWN));
}
