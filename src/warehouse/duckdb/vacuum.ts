import type { Catalog } from "../catalog.js";
import type { Contents } from "../ledger.js";

// A checkpoint merges the rows that a load has added with the table's last row group, and so writes that group again. With large
// rows that is most of the file, for one changed row. So such a file is vacuumed only now and then.

const LARGE_BYTES = 4 * 1024 * 1024;
const MAX_BATCHES_BETWEEN = 128;

function largeBytes(catalog: Catalog): number {
  return catalog.reduce((sum, { large }) => sum + (large?.total ?? 0), 0);
}

/**
 * Whether a load's checkpoint should vacuum. Nothing records the last one that did. It is due whenever the large rows ever written
 * pass a multiple of about half the file's size, which bounds the dead bytes, or the batches pass one of theirs, which bounds the groups.
 */
export function isVacuumDue(before: Contents, after: Contents, fileBytes: number): boolean {
  if (largeBytes(after.catalog) < LARGE_BYTES) return true;
  const step = 2 ** Math.floor(Math.log2(fileBytes / 2));
  const roundOf = ({ ledger, catalog }: Contents): string =>
    `${ledger?.epoch} ${Math.floor(largeBytes(catalog) / step)} ${Math.floor((ledger?.sequence ?? 0) / MAX_BATCHES_BETWEEN)}`;
  return roundOf(before) !== roundOf(after);
}
