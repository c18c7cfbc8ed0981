import { join } from "node:path";
import type { Tables } from "../config/tables.js";
import type { Change, RowName } from "../model/change.js";
import { sameSpelling, sameValue } from "../values/same-value.js";
import type { Shape } from "../values/shape.js";
import { BOOKKEEPING, type CatalogTable, keepsText, needsRefill } from "../warehouse/catalog.js";
import type { TextRow } from "../warehouse/ledger.js";
import { type NormalRow, normalize } from "../warehouse/normalize.js";
import { makeTemporaryFolder, removeTemporaryFolder } from "../warehouse/scratch.js";
import type { Target, Warehouse } from "../warehouse/warehouse.js";
import { Partitions } from "./partitions.js";

/** `columns` has the source's names, and only a different row has any. A second copy of a row is extra. */
export type Difference = RowName & { kind: "missing" | "extra" | "different"; columns: string[] };

const STORED = "s";
const EXPECTED = "e";

/**
 * Compares a warehouse with the state's images, value for value. The warehouse is read first and let go, and only
 * then is `expected` called, once for each table. A failed row is missing or, if an earlier version stays, different.
 * `loadedSequence` is how far the state had the tenant loaded beforehand.
 */
export async function* compareWarehouse(
  warehouse: Warehouse,
  target: Target,
  tables: Tables,
  expected: (table: string) => AsyncIterable<readonly Change[]>,
  tableNames: readonly string[],
  loadedSequence: number,
): AsyncIterable<Difference> {
  const folder = makeTemporaryFolder();
  try {
    const loaded = new Map<string, { table: CatalogTable; lines: Partitions }>();
    await warehouse.snapshot(target, async (snapshot) => {
      for (const table of snapshot.tables.filter(({ history }) => history === undefined)) {
        const lines = new Partitions(join(folder, String(loaded.size)));
        loaded.set(table.source, { table, lines });
        for await (const page of snapshot.read(table)) {
          for (const row of page) {
            lines.add(
              JSON.stringify(row.slice(0, BOOKKEEPING.length)),
              STORED + JSON.stringify(row.slice(BOOKKEEPING.length)),
            );
          }
        }
        lines.flush();
      }
    });
    for (const name of new Set([...tableNames, ...loaded.keys()])) {
      const found = loaded.get(name);
      if (found) yield* compareTable(tables, found.table, found.lines, expected(name), loadedSequence);
      else {
        for await (const page of expected(name)) {
          for (const { source, account, key, image } of page) {
            if (image !== null) yield { source, account, table: name, key, kind: "missing", columns: [] };
          }
        }
      }
    }
  } finally {
    removeTemporaryFolder(folder);
  }
}

async function* compareTable(
  tables: Tables,
  table: CatalogTable,
  lines: Partitions,
  pages: AsyncIterable<readonly Change[]>,
  loadedSequence: number,
): AsyncGenerator<Difference> {
  const shapes: (Shape | null)[] = [];
  const byText = new Map<string, number>();
  for await (const page of pages) {
    const byIdentity = new Map<Shape | null, number>();
    for (const { source, account, key, image, shape } of page) {
      if (image === null) continue;
      if (!byIdentity.has(shape)) {
        const text = JSON.stringify(shape);
        if (!byText.has(text)) byText.set(text, shapes.push(shape) - 1);
        byIdentity.set(shape, byText.get(text) ?? 0);
      }
      lines.add(JSON.stringify([source, account, key]), EXPECTED + JSON.stringify([byIdentity.get(shape), image]));
    }
  }

  const positions = new Map(table.columns.map(({ source }, at) => [source, at]));
  // A column that has only just become text is about to be refilled, so its spellings are no fault yet.
  const isRefilled = !needsRefill(table, loadedSequence);
  const comparisons = table.columns.map(({ sqlType }) => (isRefilled && keepsText(sqlType) ? sameSpelling : sameValue));
  for await (const groups of lines.groups()) {
    for (const [id, group] of groups) {
      const difference = (kind: Difference["kind"], columns: string[] = []): Difference => {
        const [source, account, key] = (JSON.parse(id) as TextRow).map((part) => part ?? "");
        return { source: source ?? "", account: account ?? "", table: table.source, key: key ?? "", kind, columns };
      };
      const stored = group.filter((line) => line.startsWith(STORED));
      const wanted = group.findLast((line) => line.startsWith(EXPECTED));
      if (stored.length > (wanted ? 1 : 0)) yield difference("extra");
      if (!wanted) continue;
      if (stored[0] === undefined) {
        yield difference("missing");
        continue;
      }
      const [shapeAt, image]: [number, string] = JSON.parse(wanted.slice(1));
      const row = normalize(tables, table.source, image, shapes[shapeAt] ?? null);
      const columns =
        typeof row === "string" ? [] : differingColumns(positions, comparisons, row, JSON.parse(stored[0].slice(1)));
      if (typeof row === "string" || columns.length > 0) yield difference("different", columns);
    }
  }
}

/** A column that one side lacks counts as null there. */
function differingColumns(
  positions: ReadonlyMap<string, number>,
  comparisons: readonly (typeof sameValue)[],
  { names, cells }: NormalRow,
  stored: TextRow,
): string[] {
  const unmatched = [...stored];
  const differing = names.filter((name, at) => {
    const [position, cell] = [positions.get(name), cells[at]];
    if (position === undefined) return cell?.text !== null;
    unmatched[position] = null;
    return !cell || !comparisons[position]?.(cell, stored[position] ?? null);
  });
  for (const [name, position] of positions) if (unmatched[position] != null) differing.push(name);
  return differing;
}
