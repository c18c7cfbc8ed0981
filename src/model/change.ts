import type { Shape } from "../values/shape.js";

/** What names a row, in the state and in the warehouse alike. Text that any database can hold. */
export interface RowName {
  readonly source: string;
  readonly account: string;
  readonly table: string;
  readonly key: string;
}

/** Upserts a whole row, or removes its key when there is no image. */
export interface Change extends RowName {
  /** The row as a JSON object, with Debezium's encodings and every digit. */
  readonly image: string | null;
  /** Equal shapes are nearly always the same object. Null without a schema wrapper. */
  readonly shape: Shape | null;
  /** Set on the removal of a row that the source may still have, and that is no longer this tenant's. */
  readonly leaves?: boolean;
  /** The row's change before this one in the same load, which stands if this one fails. */
  earlier?: Change | undefined;
}

/** A table's delivered columns, as an image of nulls. It is enough to create the table. */
export type Outline = Pick<Change, "table" | "shape"> & { readonly image: string };
