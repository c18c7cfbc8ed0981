import type { JsonObject } from "../values/json.js";
import type { Shape } from "../values/shape.js";
import type { KeyTypes } from "./key-types.js";
import type { Coordinates } from "./position.js";
import type { Signal } from "./signal.js";
import type { Home } from "./table-names.js";
import type { EventVersion, Op } from "./version.js";

export const QUARANTINE_REASONS = [
  "missing_account_mapping",
  "missing_store_mapping",
  "ambiguous_mapping",
  "missing_store",
  "invalid_message",
  "unknown_table",
  "position_regressed",
  "unknown_order",
] as const;

export type QuarantineReason = (typeof QUARANTINE_REASONS)[number];
export type Reason = QuarantineReason | "missing_parent";

interface TableEvent extends Coordinates, Home {
  readonly op: Op;
  /** Empty when the source declares no account. */
  readonly account: string;
  readonly table: string;
}

interface RowEvent extends TableEvent {
  readonly key: string;
  readonly keyHash: number;
  readonly types: KeyTypes;
  /** Tells apart two ways to write the key, and so shows a key change that alters only a GUID's case. */
  readonly spelling: number;
  /** The row as it was, as far as the event has it. In a delete of PostgreSQL, Debezium invents all but the key. */
  readonly before: JsonObject | null;
  readonly shape: Shape | null;
}

export interface Upsert extends RowEvent {
  readonly kind: "upsert";
  /** The row's own store. Undefined, here and for the parent key, when the event has a placeholder there. */
  readonly store: string | null | undefined;
  /** Set if the event writes the store otherwise, as it does a `CHAR(n)`. */
  readonly storeAsWritten: string | undefined;
  readonly parentKey: string | null | undefined;
  readonly parentKeyHash: number;
  readonly image: string;
  readonly hasPlaceholders: boolean;
  /** The names in the image. Events of one table that have the same names share the list. */
  readonly columns: readonly string[];
  /** The key in `before`, if that is another: the update is then a key change. */
  readonly formerKey: string | null;
}

export interface Delete extends RowEvent {
  readonly kind: "delete";
}

export interface Truncate extends TableEvent {
  readonly kind: "truncate";
}

/** Where an event puts its row. False is a store that cannot be read. */
export interface Place {
  readonly store: Upsert["store"] | false;
  readonly storeAsWritten?: string;
  readonly parentKey: Upsert["parentKey"];
}

/** A message to quarantine, with whatever could be read from it. */
export interface Rejected extends Partial<Home> {
  readonly kind: "rejected";
  readonly reason: QuarantineReason;
  readonly detail: string;
  readonly account: string | null;
  readonly table: string | null;
  readonly key?: string | null;
  readonly formerKey?: string | null;
  readonly types?: KeyTypes;
  /** Set if the event has a row. */
  readonly place?: Place;
  readonly op?: Op;
  readonly version?: EventVersion;
  readonly logRecord?: string | null;
  readonly marker?: Coordinates["marker"];
}

export type Event = Upsert | Delete | Truncate;

export interface Ignored {
  readonly kind: "ignored";
  /** Set on a row of Debezium's signal table that asks for a snapshot. */
  readonly signal?: Signal;
}

export type Decoded = Event | Rejected | Ignored;
