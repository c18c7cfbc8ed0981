import type { Home } from "../decode/table-names.js";
import type { ClockOverlap, Generation, Stamp, Version } from "../model/version.js";
import type { Shape } from "../values/shape.js";
import type { Drift, TableFacts } from "./table-facts.js";

export interface Account {
  readonly id: number;
  readonly name: string;
  /** The first schema seen. */
  schema: string | null;
  /** The `source` of its first event, as JSON, on which a new account rule can be tried. */
  sample: string | null;
  snapshotFloor: string | null;
  generations: Generation[];
  /** What the events that are held as regressed have shown of a clock that went back. */
  clockOverlap: ClockOverlap | null;
  /** The furthest version that an event has had. One below it is late. */
  newest: Version | null;
  /** The tenants that have been given the account's shared rows. Null until it has one. */
  audience: Map<string, Listener> | null;
}

/** A tenant in an account's audience. */
export interface Listener {
  /** One of the stores that put it there. */
  readonly store: string;
  /** The registries' revision from which it may have missed shared rows, as while its mappings were inactive. */
  missedSince: number | null;
}

/** The newest event of a table, if it was a delete: the next may show that it was half of a key change. */
export interface LastDelete {
  readonly logRecord: string;
  readonly rowId: number;
  readonly keyHash: number;
  readonly spelling: number;
  /** The row's `past.deleted` before this, which a key change puts back. */
  readonly earlier?: Stamp;
  readonly store: string | null;
  readonly image: string | null;
  readonly cascaded: boolean;
  /** In quarantine, so that what it will leave to a new key is not yet known. */
  readonly held: boolean;
  readonly replayed: boolean;
}

/** One table of one account. */
export interface Scope {
  readonly id: number;
  readonly account: Account;
  readonly table: string;
  /** Those that its events came from. */
  schemas: readonly string[];
  /** The newest truncate. */
  floor: (Stamp & { readonly transaction?: string }) | null;
  /** Newest first. A replay may come between the halves of a key change, so its last delete is kept beside the stream's. */
  lastDeletes: readonly LastDelete[];
  readonly facts: TableFacts;
  drift: readonly Drift[];
  /** See `timeline.ts`. */
  timeline: Version[];

  // The rest only spares look-ups, and is not stored.
  /** The id of the cause of events that wait for a row of this table. */
  notReceived?: number;
  /** Where events can come from with no further check. */
  trustedHome?: Home;
  /** The layout's columns, as the decoder's own objects. */
  lastLayout?: readonly [columns: readonly string[], shape: Shape | null, streamed: boolean];
}

/** The schemas that a scope takes its rows from. None until one is set or pinned. */
export function schemasOf(
  table: { readonly schema?: readonly string[] } | undefined,
  { account }: Scope,
): readonly string[] {
  return table?.schema ?? (account.schema === null ? [] : [account.schema]);
}
