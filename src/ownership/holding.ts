import { type Cause, type CauseName, type Outcome, UNSETTLED } from "../rows/catalog.js";
import { type HeldEvent, outcomeOf, type Why } from "./held-event.js";
import type { AmbiguousMapping, MissingMapping, MissingStore, Unresolved } from "./resolve.js";
import type { Pending, Row } from "./row.js";
import { SETTLE, type Window } from "./window.js";

/** The results that hold an event. */
export type Obstacle = Unresolved<Row> | MissingStore | MissingMapping | AmbiguousMapping;

export function regressedCause(account: string): CauseName {
  const detail = "source positions went back while commit times went on, as after a failover";
  return { reason: "position_regressed", account, store: null, table: null, detail };
}

/** The cause of the loose event that has put a row in doubt. */
export function causeOfDoubt({ memory }: Window, row: Row): Cause {
  const { invalid, regressed, outdated } = row.marks ?? {};
  const causeId = (invalid ?? (regressed ? undefined : outdated))?.causeId;
  return memory.causes.get(causeId ?? 0) ?? memory.cause(regressedCause(row.scope.account.name));
}

export function whyOf(obstacle: Obstacle): Why {
  const { detail } = obstacle;
  if (obstacle.kind === "missing_store") return { reason: "missing_store", detail, store: null, waitingFor: null };
  if (obstacle.kind !== "unresolved")
    return { reason: obstacle.reason, detail, store: obstacle.store, waitingFor: null };
  const { table, key } = obstacle.waitingFor;
  return { reason: "missing_parent", detail, store: null, waitingFor: { table, key } };
}

function causeOf(window: Window, row: Row, obstacle: Obstacle): Cause {
  const account = row.scope.account.name;
  const { memory } = window;
  if (obstacle.kind === "unresolved") {
    const ancestor = obstacle.waitingFor;
    if (ancestor.standing === "held") return ancestor.cause ?? causeOfDoubt(window, ancestor);
    const { table, scope } = ancestor;
    if (ancestor.standing === "known") {
      const detail = `${table} deleted or discarded with no store`;
      return memory.cause({ reason: "missing_parent", account, store: null, table, detail });
    }
    const detail = `${table} not yet received`;
    scope.notReceived ??= memory.cause({ reason: "missing_parent", account, store: null, table, detail });
    return scope.notReceived;
  }
  const { reason, store, detail } = whyOf(obstacle);
  return memory.cause({ reason, account, store, table: store === null ? row.table : null, detail });
}

/** Short, as it is stored with every held row. */
function signatureOf(obstacle: Obstacle, cause: Cause): string {
  return obstacle.kind === "unresolved" ? `${obstacle.waitingFor.id} ${obstacle.detail.length}` : `${cause.id}`;
}

export function countEvents(window: Window, cause: Cause | null, events: number, since: number = window.now): void {
  if (cause === null || events === 0) return;
  if (events > 0) cause.since = cause.events === 0 ? since : Math.min(cause.since, since);
  cause.events += events;
  window.memory.changed.causes.add(cause);
}

/** The rows beneath take their cause from this one, and are released with it, so any change is passed down. */
export function setCause(window: Window, row: Row, cause: Cause | null): void {
  if (row.cause === cause) return;
  const events = row.pending === null ? 0 : row.pending.parked + row.pending.quarantined;
  countEvents(window, cause, events, row.cause?.since || window.now);
  countEvents(window, row.cause, -events);
  row.cause = cause;
  window.change(row, "cause");
  if (cause?.reason !== "unsettled") window.passDown(row, SETTLE);
}

/** Keeps the row from resolving, and from placing others, until the replay or discard under way has ended. */
export function unsettle(window: Window, row: Row): void {
  row.mark({ unsettled: true });
  setCause(window, row, window.memory.cause(UNSETTLED));
  window.change(row);
}

/** Adds an event that is already folded into `pending`. */
export function attach(window: Window, row: Row, pending: Pending, event: HeldEvent): void {
  const outcome = outcomeOf(event.why);
  pending[outcome]++;
  window.counts[outcome]++;
  countEvents(window, row.cause, 1, event.receivedAt);
  if (row.newHeld === null) row.newHeld = [event];
  else row.newHeld.push(event);
}

export function holdFor(window: Window, row: Row, pending: Pending, obstacle: Obstacle): void {
  const cause = causeOf(window, row, obstacle);
  setCause(window, row, cause);
  pending.why = signatureOf(obstacle, cause);
}

/** After a retry that ended otherwise than the last, all of the row's held events have the new reason. */
export function holdAgain(window: Window, row: Row, pending: Pending, obstacle: Obstacle): void {
  const before = pending.why;
  holdFor(window, row, pending, obstacle);
  if (pending.why === before) return;
  const why = whyOf(obstacle);
  const [to, from] =
    outcomeOf(why) === "parked" ? (["parked", "quarantined"] as const) : (["quarantined", "parked"] as const);
  window.counts[to] += pending[from];
  window.counts[from] -= pending[from];
  pending[to] += pending[from];
  pending[from] = 0;
  row.newWhy = why;
  for (const event of row.newHeld ?? []) event.why = why;
  window.change(row);
}

/** Ends the row's held events. The newest gets the given outcome, and the others are superseded. */
export function endHolding(window: Window, row: Row, newest: Outcome): void {
  if (row.pending === null) return;
  const { parked, quarantined } = row.pending;
  window.counts.parked -= parked;
  window.counts.quarantined -= quarantined;
  window.counts.superseded += parked + quarantined - 1;
  window.counts[newest]++;
  countEvents(window, row.cause, -parked - quarantined);
  if (row.hasStoredHeld) window.releasedRows.push(row.id);
  row.hasStoredHeld = false;
  row.pending = null;
  row.newHeld = null;
  if (!row.marks?.unsettled) setCause(window, row, null);
  window.change(row);
}

export function addLoose(window: Window, event: Omit<HeldEvent, "causeId">, name: CauseName): void {
  const cause = window.memory.cause(name);
  countEvents(window, cause, 1, event.receivedAt);
  window.counts.quarantined++;
  window.newLoose.push({ ...event, causeId: cause.id });
}

/** Takes a stored loose event out of the quarantine. The caller gives it its next outcome. */
export function removeLoose(window: Window, event: HeldEvent): void {
  window.counts[outcomeOf(event.why)]--;
  countEvents(window, window.memory.causes.get(event.causeId ?? 0) ?? null, -1);
  window.removedHeld.push(event.id);
  const row = window.rows.get(event.rowId ?? 0);
  if (!row?.marks) return;
  const { regressed, invalid, outdated } = row.marks;
  if (outdated?.arrival === event.arrival) {
    row.mark({ outdated: { ...outdated, causeId: undefined, place: undefined } });
    window.change(row);
  }
  if (invalid?.arrival === event.arrival) row.mark({ invalid: undefined });
  else if (regressed === undefined || event.why.reason !== "position_regressed") return;
  else row.mark({ regressed: regressed.count > 1 ? { ...regressed, count: regressed.count - 1 } : undefined });
  unsettle(window, row);
}
