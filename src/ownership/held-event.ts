import type { Deletion } from "../model/history.js";
import type { RowRef } from "../model/link.js";
import type { Message } from "../model/message.js";
import type { Problem, Reason } from "../model/problem.js";
import type { Stamp } from "../model/version.js";
import type { SourceCatalog } from "../rows/catalog.js";

export interface Why {
  readonly reason: Reason;
  readonly problem: Problem;
  readonly store: string | null;
  readonly waitingFor: RowRef | null;
}

/**
 * A parked or quarantined message. Most are folded into their row, and go when it resolves. An unfolded one could not be,
 * so it has its own cause, and a replay decodes it again.
 */
export interface HeldEvent {
  /** Rises in transport order. */
  readonly id: number;
  /** Its place in transport order, among all messages. */
  readonly arrival: number;
  readonly rowId: number | null;
  /** Set on an unfolded event. */
  readonly causeId: number | null;
  why: Why;
  readonly account: string | null;
  readonly table: string | null;
  readonly key: string | null;
  readonly commitTime: number | null;
  /** The snapshot floor at intake, so that a replay gives the event the same version. */
  readonly snapshotFloor: string | null;
  /** What fills the values that it leaves out: in a key change the old key's, and in a table with history its own. */
  readonly inherited: string | null;
  /** The delete that came between its row's last folded event and this one. */
  readonly follows: Deletion | undefined;
  readonly receivedAt: number;
  readonly message: Message;
}

/** How an event reached the router. */
export interface Arrival {
  /** Set on a replayed event, which keeps its id if it is held again. */
  readonly heldId: number | null;
  readonly message: Message;
  readonly receivedAt: number;
  readonly snapshotFloor: string | null;
  readonly inherited: string | null;
  readonly changesKey: boolean;
  /** Why a replayed event was held. */
  readonly was: Why | null;
}

export function heldEventOf(
  catalog: SourceCatalog,
  {
    account,
    table,
    key = null,
  }: { readonly account: string | null; readonly table: string | null; readonly key?: string | null },
  stamp: Stamp,
  { heldId, snapshotFloor, inherited, receivedAt, message }: Arrival,
  rowId: number | null,
  why: Why,
  follows?: Deletion,
): HeldEvent {
  return {
    id: heldId ?? catalog.newId(),
    arrival: stamp.arrival,
    rowId,
    causeId: null,
    why,
    account,
    table,
    key,
    commitTime: stamp.time,
    snapshotFloor,
    inherited,
    follows,
    receivedAt,
    message,
  };
}

export function outcomeOf({ reason }: Why): "parked" | "quarantined" {
  return reason === "missing_parent" ? "parked" : "quarantined";
}
