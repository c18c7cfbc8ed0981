import type { Message } from "../model/message.js";

/** The database behind a source that reads it directly, and so can be asked more than a stream can. */
export interface Upstream {
  /** How far each table had been read at a cursor. It asks the database nothing. */
  progress(cursor: string | null): TableProgress[];
  /** The size of the log that the database keeps for this source, if it keeps any. */
  heldLogBytes(): Promise<number | null>;
  /** Says what it found, or throws each problem with its cure. It changes nothing. */
  check(cursor: string | null): Promise<string>;
  /** Removes what the source has made in the database. */
  release(): Promise<Released>;
  /** `cursorNow` gives the cursor that the state has committed. */
  inspect(cursorNow: () => Promise<string | null>): Promise<Inspection>;
}

/** An `absent` table is one that the database has never had. */
export const TABLE_STATES = ["waiting", "reading", "streaming", "stopped", "absent"] as const;

export interface TableProgress {
  readonly table: string;
  readonly state: (typeof TABLE_STATES)[number];
  /** Why it has stopped. */
  readonly problem: string | null;
  /** Those of the snapshot in hand, or of the last one. */
  readonly rows: number | null;
  readonly estimated_rows: number | null;
}

/** The names of what was dropped. */
export interface Released {
  readonly slot: string | null;
  readonly publication: string | null;
  /** A statement that the source's user may not run. */
  readonly left_to_owner: string | null;
}

/** A look at the database, for comparing the state with it. */
export interface Inspection {
  /** The configured tables that it has, or has had. */
  readonly tables: readonly string[];
  /** A table's rows as a snapshot's messages. Each page is of another moment. */
  rows(table: string): AsyncIterable<readonly Message[]>;
  /** Every change from the cursor on, up to now. Call it once, after the rows. */
  changes(): AsyncIterable<readonly Message[]>;
  /** False if the table is being read or is due to be. The state's rows may then differ with no change to show for it. */
  isSettled(table: string): Promise<boolean>;
  close(): Promise<void>;
}
