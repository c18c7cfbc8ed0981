import { EVERYONE } from "../model/link.js";
import type { HeldEvent } from "./held-event.js";
import type { Row } from "./row.js";

/** What a window has changed of the rows and held events, and must commit. */
export class Changes {
  readonly rows: Row[] = [];
  readonly newUnfolded: HeldEvent[] = [];
  readonly removedHeld: number[] = [];
  /** Rows whose stored folded events all go. */
  readonly releasedRows: number[] = [];
  /** Whether a scan of the state would miss rows, links or held events that only this window has. */
  hasUncommittedLinks = false;
  /** Whether it has the source's first event of some table. */
  hasNewTable = false;

  row(row: Row, what: "cause" | "all" = "all"): void {
    if (row.changed === "nothing") this.rows.push(row);
    if (row.changed !== "all") row.changed = what;
  }

  /** The row's copy or tally for a store has changed. */
  owner(row: Row, store: string): void {
    row.changedOwners ??= new Set();
    row.changedOwners.add(store);
    if (store === EVERYONE) this.hasUncommittedLinks = true;
    this.row(row);
  }
}
