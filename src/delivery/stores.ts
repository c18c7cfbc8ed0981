import type { Log } from "../base/log.js";
import type { State } from "../state/sql.js";
import type { Destinations } from "./destinations.js";

/** What chores and writes to the lake work with. */
export interface Stores {
  readonly state: State;
  readonly destinations: Destinations;
  readonly log: Log;
}

/** Who the audit log names for what is decided with no command. */
export const LOADER = "loader";
