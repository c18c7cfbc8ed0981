import type { Problem } from "../model/problem.js";
import type { Unmapped } from "../registry/look-up.js";
import type { Cause, CauseName, Outcome, SourceCatalog } from "../rows/catalog.js";
import { UNSETTLED } from "../rows/catalog.js";
import type { Folded } from "../rows/content.js";
import { dropHeld } from "../rows/content.js";
import { suspendClaims } from "./claims.js";
import type { HeldEvent, Why } from "./held-event.js";
import { outcomeOf } from "./held-event.js";
import type { Row } from "./row.js";
import { recordDeletion } from "./send.js";
import type { Waiting } from "./trace.js";
import { SETTLE } from "./visits.js";
import type { Window } from "./window.js";

/** The results that hold an event. */
export type Obstacle = Waiting<Row> | { readonly kind: "no_link" } | Unmapped;

export function regressedCause(account: string): CauseName {
  return { reason: "position_regressed", account, store: null, table: null, problem: { code: "regressed" } };
}

/** The cause of the unfolded event that has put a row in doubt. */
export function causeOfDoubt(catalog: SourceCatalog, row: Row): Cause {
  const { invalid, regressed, outdated } = row.doubts ?? {};
  const causeId = (invalid ?? (regressed ? undefined : outdated))?.causeId;
  return (
    catalog.causes.get(causeId ?? 0) ?? catalog.cause(regressed ? regressedCause(row.scope.account.name) : UNSETTLED)
  );
}

export function whyOf({ link, table }: Row, obstacle: Obstacle): Why {
  if (obstacle.kind === "unmapped")
    return { reason: obstacle.reason, problem: obstacle.problem, store: obstacle.store, waitingFor: null };
  if (obstacle.kind === "waiting") {
    const { table, key } = obstacle.waitingFor;
    return { reason: "missing_parent", problem: obstacle.problem, store: null, waitingFor: { table, key } };
  }
  const column = link.kind === "unknown" ? link.column : undefined;
  const problem: Problem = column === undefined ? { code: "no_link", table } : { code: "undecided", table, column };
  return { reason: "missing_store", problem, store: null, waitingFor: null };
}

/** The cause at the root: a row that waits for a held ancestor has that ancestor's. */
export function causeOf(catalog: SourceCatalog, row: Row, obstacle: Obstacle): Cause {
  const account = row.scope.account.name;
  if (obstacle.kind !== "waiting") {
    const { reason, store, problem } = whyOf(row, obstacle);
    return catalog.cause({ reason, account, store, table: store === null ? row.table : null, problem });
  }
  const { waitingFor: ancestor, problem } = obstacle;
  const { table, scope, standing } = ancestor;
  const parked = (problem: Problem): Cause =>
    catalog.cause({ reason: "missing_parent", account, store: null, table, problem });
  if (standing === "held") return ancestor.cause ?? causeOfDoubt(catalog, ancestor);
  if (standing === "known")
    return parked(problem.code === "missing_relation" ? { code: "parent_unplaced", table } : problem);
  const cause = catalog.causes.get(scope.notReceived ?? 0) ?? parked({ code: "parent_not_received", table });
  scope.notReceived = cause.id;
  return cause;
}

/** Short, as it is stored with every held row. */
function signatureOf(obstacle: Obstacle, cause: Cause): string {
  if (obstacle.kind !== "waiting") return `${cause.id}`;
  const { waitingFor, problem } = obstacle;
  return `${waitingFor.id} ${problem.code === "missing_relation" ? problem.child : cause.id}`;
}

function countEvents(window: Window, cause: Cause | null, events: number, since: number = window.now): void {
  if (cause === null || events === 0) return;
  if (events > 0) cause.since = cause.events === 0 ? since : Math.min(cause.since, since);
  cause.events += events;
  window.catalog.changed.causes.add(cause);
}

/** The rows beneath take their cause from this one, and are released with it, so any change is passed down. */
export function setCause(window: Window, row: Row, cause: Cause | null): void {
  if (row.cause === cause) return;
  const { folded } = row;
  const events = folded === null ? 0 : folded.parked + folded.quarantined;
  countEvents(window, cause, events, row.cause?.since || window.now);
  countEvents(window, row.cause, -events);
  row.cause = cause;
  window.changes.row(row, "cause");
  if (cause?.reason !== "unsettled") window.visits.children(row, SETTLE);
}

/** Keeps the row from being placed, and from placing others, until the replay or discard under way has ended. */
export function unsettle(window: Window, row: Row): void {
  row.doubt({ unsettled: true });
  setCause(window, row, window.catalog.cause(UNSETTLED));
  window.changes.row(row);
  suspendClaims(window, row);
}

/** Counts an event that has just been folded, and keeps its message. */
export function attach(window: Window, row: Row, folded: Folded, event: HeldEvent): void {
  const outcome = outcomeOf(event.why);
  folded[outcome]++;
  window.counts[outcome]++;
  countEvents(window, row.cause, 1, event.receivedAt);
  if (row.newHeld === null) row.newHeld = [event];
  else row.newHeld.push(event);
}

/** Ends some of a row's folded events. A held row's newest is never among them. */
export function detach(window: Window, row: Row, events: readonly HeldEvent[], outcome: Outcome): void {
  const { folded } = row;
  if (folded === null || events.length === 0) return;
  // A retry gives all of a row's events its reason, and the stored ones get that only with the commit.
  for (const { why } of events) {
    const was = outcomeOf(row.newWhy ?? why);
    folded[was]--;
    window.counts[was]--;
  }
  window.counts[outcome] += events.length;
  countEvents(window, row.cause, -events.length);
  const ids = new Set(events.map(({ id }) => id));
  row.newHeld &&= row.newHeld.filter(({ id }) => !ids.has(id));
  for (const id of ids) window.changes.removedHeld.push(id);
  window.changes.row(row);
}

export function holdFor(window: Window, row: Row, folded: Folded, obstacle: Obstacle): void {
  const cause = causeOf(window.catalog, row, obstacle);
  setCause(window, row, cause);
  folded.lastTry = signatureOf(obstacle, cause);
}

/** After a retry that ended otherwise than the last, all of the row's held events have the new reason. */
export function holdAgain(window: Window, row: Row, folded: Folded, obstacle: Obstacle): void {
  const { lastTry } = folded;
  holdFor(window, row, folded, obstacle);
  if (folded.lastTry === lastTry) return;
  const why = whyOf(row, obstacle);
  const [to, from] =
    outcomeOf(why) === "parked" ? (["parked", "quarantined"] as const) : (["quarantined", "parked"] as const);
  window.counts[to] += folded[from];
  window.counts[from] -= folded[from];
  folded[to] += folded[from];
  folded[from] = 0;
  row.newWhy = why;
  for (const event of row.newHeld ?? []) event.why = why;
  window.changes.row(row);
}

/**
 * Ends the row's folded events. The newest gets the given outcome, and the others are superseded.
 * `stale` are the columns that they had changed, if their values are dropped.
 */
export function endHolding(window: Window, row: Row, newest: Outcome, stale?: readonly string[]): void {
  const { folded } = row;
  if (folded === null) return;
  const { parked, quarantined } = folded;
  window.counts.parked -= parked;
  window.counts.quarantined -= quarantined;
  window.counts.superseded += parked + quarantined - 1;
  window.counts[newest]++;
  countEvents(window, row.cause, -parked - quarantined);
  if (row.hasStoredHeld) window.changes.releasedRows.push(row.id);
  recordDeletion(window, row);
  row.folded = null;
  row.hasStoredHeld = false;
  row.newHeld = null;
  dropHeld(row, stale);
  if (!row.doubts?.unsettled) setCause(window, row, null);
  window.changes.row(row);
}

export function addUnfolded(window: Window, event: Omit<HeldEvent, "causeId">, name: CauseName): void {
  const cause = window.catalog.cause(name);
  countEvents(window, cause, 1, event.receivedAt);
  window.counts.quarantined++;
  window.changes.newUnfolded.push({ ...event, causeId: cause.id });
}

/** Takes a stored unfolded event out of the quarantine. The caller gives it its next outcome. */
export function removeUnfolded(window: Window, event: HeldEvent): void {
  window.counts[outcomeOf(event.why)]--;
  countEvents(window, window.catalog.causes.get(event.causeId ?? 0) ?? null, -1);
  window.changes.removedHeld.push(event.id);
  const row = window.rows.get(event.rowId);
  if (!row?.doubts) return;
  const { regressed, invalid, outdated } = row.doubts;
  const wasNewest = outdated?.arrival === event.arrival;
  if (wasNewest) {
    row.doubt({ outdated: { ...outdated, causeId: undefined, place: undefined } });
    window.changes.row(row);
  }
  if (invalid?.arrival === event.arrival) row.doubt({ invalid: undefined });
  else if (regressed !== undefined && event.why.reason === "position_regressed") {
    row.doubt({ regressed: regressed.count > 1 ? { ...regressed, count: regressed.count - 1 } : undefined });
  } else if (!wasNewest || row.claims.length === 0) return;
  // Its children were waiting for this event, or its claims were. Settling the row, once the task is done, lets them go on.
  unsettle(window, row);
}
