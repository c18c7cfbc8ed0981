import { createHash } from "node:crypto";
import type { Table } from "../config/tables.js";
import { plainValue } from "../values/key-value.js";
import { treatmentOf } from "./treatment.js";

// A purge must find what a tenant got through one store, so lines and history entries name their stores. A store is also the
// value of a column, which a policy may withhold. A *mask* stands for a store without showing it.

const MASK_LENGTH = 12;
const MAX_CACHED = 20_000;
const masks = new Map<string, string>();

/** All masks have one length, and a store's spellings have one mask. */
export function maskOf(store: string): string {
  let mask = masks.get(store);
  if (mask === undefined) {
    if (masks.size === MAX_CACHED) masks.clear();
    mask = createHash("sha256").update(plainValue(store), "utf16le").digest("hex").slice(0, MASK_LENGTH);
    // A copy, as a store that was cut from a message would keep its source's whole block alive.
    masks.set(structuredClone(store), mask);
  }
  return mask;
}

/** One such table is enough to mask every line, since its stores own the rows of the others too. */
export function withholdsStores(tables: Iterable<Table>): boolean {
  return [...tables].some(
    (table) => typeof table.store === "string" && treatmentOf(table, table.store, true) !== "plain",
  );
}
