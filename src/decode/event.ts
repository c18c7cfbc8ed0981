import type { Problem, QuarantineReason } from "../model/problem.js";
import type { JsonObject } from "../values/json.js";
import type { Shape } from "../values/shape.js";
import type { TransactionMarker } from "./envelope.js";
import type { KeyTypes } from "./key-types.js";
import type { EventPlace, Pointer } from "./place.js";
import { pointersOf } from "./place.js";
import type { Coordinates } from "./position.js";
import type { Signal } from "./signal.js";
import type { Home } from "./table-names.js";
import type { EventVersion, Op } from "./version.js";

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
  readonly place: EventPlace;
  /** Set if it leaves out a value on which `place` depends. These are the rows that it may then prove to name. */
  readonly candidates: readonly Pointer[] | undefined;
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

/** A message to quarantine, with whatever could be read from it. */
export interface Rejected extends Partial<Home> {
  readonly kind: "rejected";
  readonly reason: QuarantineReason;
  readonly problem: Problem;
  readonly account: string | null;
  readonly table: string | null;
  readonly key?: string | null;
  readonly formerKey?: string | null;
  readonly types?: KeyTypes;
  /** Set if the event has a row. */
  readonly place?: EventPlace;
  readonly op?: Op;
  readonly version?: EventVersion;
  readonly logRecord?: string | null;
  readonly marker?: Coordinates["marker"];
}

export type Event = Upsert | Delete | Truncate;

export interface Skipped {
  readonly kind: "ignored";
  /** Set on a row of Debezium's signal table that asks for a snapshot. */
  readonly signal?: Signal;
  readonly transaction?: TransactionMarker;
}

export type Decoded = Event | Rejected | Skipped;

/** The other rows that an event names, or may prove to. */
export function pointersIn(event: Upsert | Rejected): readonly Pointer[] {
  if (event.kind === "upsert" && event.candidates !== undefined) return event.candidates;
  return event.place === undefined ? [] : pointersOf(event.place);
}
