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
  /** The row's change before this one in the same load, which stands if this one fails. */
  earlier?: Change | undefined;
}
