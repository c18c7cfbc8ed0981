import type { Stamp, Version } from "../model/version.js";
import type { Comparison } from "../values/key-value.js";

/** A table's events stopped coming from one schema, and began to come from another. */
export interface Handover {
  readonly from: string;
  /** The first event from the other. */
  readonly at: Stamp;
  /** Whether the other has since changed a row from before, which a second table could not have done. */
  readonly confirmed: boolean;
}

/** A snapshot of one table. */
export interface Snapshot {
  readonly start: Stamp;
  /**
   * Whether a row has followed the one marked as first. The table's last row is then marked too. Until then the first may
   * be the only row, which gets no second mark.
   */
  readonly awaitsLast: boolean;
  readonly sawFirst: boolean;
}

/** A table's columns, as its newest event has them. */
export interface Layout {
  readonly columns: readonly string[];
  /** The number under which the shape of that event is among the names, or 0. */
  readonly shape: number;
  /** The first event that had them. */
  readonly since: Stamp;
  /** Whether a change has had them, and not only a snapshot. */
  readonly streamed: boolean;
}

export interface DroppedColumn {
  readonly column: string;
  /** The first event without it. */
  readonly at: Stamp;
  readonly streamed: boolean;
  /** The columns that came with that event, one of which may be this one, renamed. */
  readonly cameThen: readonly string[];
}

export const DRIFT_KINDS = ["added", "renamed", "added_again", "untyped"] as const;

/** A change to a table's columns, for which the source sent no events. */
export interface Drift {
  readonly kind: (typeof DRIFT_KINDS)[number];
  readonly column: string | null;
  readonly since: Stamp;
  readonly seenAt: number;
}

/** What a table's events have shown of the table itself. */
export interface TableFacts {
  /** The database of its rows, and so of the tables that are related to it. */
  database: string | null;
  /** The schema that its events come from now, and those that it has left, oldest first. */
  schema: string | null;
  handovers: readonly Handover[];
  /** Listed schemas that have proved to hold different tables of this name. */
  rivals: readonly string[];
  keyComparisons: readonly Comparison[];
  /** Whether the last snapshot that was asked for had a filter, and so says nothing of the rows that it leaves out. */
  snapshotIsFiltered: boolean;
  openSnapshot: Snapshot | null;
  completeSnapshot: { readonly start: Stamp; readonly end: Stamp } | null;
  layout: Layout | null;
  dropped: readonly DroppedColumn[];
  /** Dropped columns whose name is in use again. */
  replaced: readonly DroppedColumn[];
  /** Whether it has been reported for having no types, so that a dismissed report stays away. */
  reportedUntyped: boolean;
  /** The columns that have been kept from tenants although the file does not name them. */
  withheld: readonly string[];
  /** The latest version among the deleted rows whose records have expired. */
  horizon: Version | null;
}

export function noFacts(): TableFacts {
  return {
    database: null,
    schema: null,
    handovers: [],
    rivals: [],
    keyComparisons: [],
    snapshotIsFiltered: false,
    openSnapshot: null,
    completeSnapshot: null,
    layout: null,
    dropped: [],
    replaced: [],
    reportedUntyped: false,
    withheld: [],
    horizon: null,
  };
}
