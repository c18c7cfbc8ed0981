import type { Version } from "../model/version.js";
import { lifeOf, namesEarlierLife } from "../rows/lives.js";
import { laterOf } from "../rows/order.js";
import type { Owners } from "./copies.js";
import { disproveClaims, groundsOfClaim } from "./grounds.js";
import type { Claim, ClaimState, Row, Tally } from "./row.js";
import { SETTLE } from "./visits.js";
import type { Window } from "./window.js";

// A claimed row may have a million claims, so it is never given a list of them. It has a tally for each store, and each
// claiming row records where it is counted: in the tallies of `claims`, under the stores of `counted`. Whenever either
// should change, the difference is applied here, and the claimed row gets a visit if a tally has opened or closed.

/**
 * Gives a row the claims of its new event, which has the version `at`. Those that it no longer makes end at once. New ones
 * are counted only by `recount`: the same event may also move the row, and they must not count for the store that it leaves.
 */
export function setClaims(window: Window, row: Row, targets: readonly Row[], at: Version | null): void {
  if (row.claims.length === 0 && targets.length === 0) return;
  const ended = row.claims.filter(({ target }) => !targets.includes(target));
  if (ended.length > 0 && at !== null) disproveClaims(window, row, at);
  for (const claim of ended.filter(isCounted)) {
    for (const [store, state] of row.counted ?? []) adjust(window, row, claim, store, state, undefined, NO_PATH);
  }
  row.claims = [...new Set(targets)].map(
    (target) => row.claims.find((claim) => claim.target === target) ?? { target, life: null, since: null },
  );
  if (row.claims.length === 0) row.counted = null;
  window.changes.hasUncommittedLinks = true;
  window.changes.row(row);
}

const NO_PATH: readonly never[] = [];

function isCounted({ life, target }: Claim): boolean {
  return life === lifeOf(target);
}

/**
 * Counts a row's claims for the stores under which it is delivered. `owners` is null while the row stays, and its claims are
 * then suspended. `stores` are those that may have changed, and the default is all.
 */
export function recount(window: Window, row: Row, owners: Owners | null, stores?: readonly string[]): void {
  if (row.claims.length === 0) return;
  // An event in quarantine may have pointed the row elsewhere, or deleted it.
  const trusted = row.doubts?.outdated?.causeId === undefined ? owners : null;
  const path = trusted?.path ?? NO_PATH;
  row.counted ??= new Map();
  const { counted } = row;
  const counting = row.claims.filter(isCounted);
  for (const store of stores ??
    new Set([...counted.keys(), ...(row.copies?.stores() ?? []), ...(row.store === null ? [] : [row.store])])) {
    const [was, now] = [counted.get(store), claimStateFor(row, trusted, store)];
    for (const claim of counting) adjust(window, row, claim, store, was, now, path);
    if (now === was) continue;
    if (now === undefined) counted.delete(store);
    else counted.set(store, now);
    window.changes.row(row);
  }
  for (const claim of row.claims) {
    if (isCounted(claim) || namesEarlierLife(row, claim.target)) continue;
    claim.life = lifeOf(claim.target);
    claim.since = { rank: row.rank, time: row.time };
    for (const [store, state] of counted) adjust(window, row, claim, store, undefined, state, path);
    window.changes.row(row);
  }
}

function claimStateFor(row: Row, owners: Owners | null, store: string): ClaimState | undefined {
  const isDelivered =
    row.copies === null ? row.store === store && row.tenant !== null : row.copies.get(store) !== undefined;
  if (row.live === null || !isDelivered) return undefined;
  return (owners?.byStore.get(store)?.open ?? 0) > 0 ? "open" : "suspended";
}

/** Moves one claim from one state to another, in its target's tally for a store. Undefined is not counted. */
function adjust(
  window: Window,
  row: Row,
  { target, since }: Claim,
  store: string,
  was: ClaimState | undefined,
  now: ClaimState | undefined,
  path: readonly Row[],
): void {
  if (was === now && now !== "open") return;
  target.tallies ??= new Map();
  const old = target.tallies.get(store) ?? { open: 0, suspended: 0, witness: null, grounds: null, latest: null };
  const tally = { ...old };
  if (was !== undefined) tally[was]--;
  if (now !== undefined) tally[now]++;
  if (now === "open") {
    const grounds = groundsOfClaim(window, row, since ?? row, path, store);
    tally.latest = laterOf(tally.latest, grounds.since, row.scope);
    if ((tally.witness ?? row.id) === row.id) Object.assign(tally, { witness: row.id, grounds });
  } else if (tally.witness === row.id) {
    // Finding another witness would take a search. Each claim that is left had begun by `latest`, which has to do.
    Object.assign(tally, { witness: null, grounds: tally.latest && { since: tally.latest, claim: "some" } });
  }
  const hasNewGrounds = tally.grounds !== old.grounds && JSON.stringify(tally.grounds) !== JSON.stringify(old.grounds);
  if (was === now && !hasNewGrounds && tally.latest === old.latest && tally.witness === old.witness) return;
  if (tally.open + tally.suspended === 0) target.tallies.delete(store);
  else target.tallies.set(store, tally);
  window.changes.owner(target, store);
  if (hasNewGrounds || stateOfTally(tally) !== stateOfTally(old)) window.visits.settleClaimed(target, store);
}

function stateOfTally({ open, suspended }: Tally): ClaimState | undefined {
  return open > 0 ? "open" : suspended > 0 ? "suspended" : undefined;
}

/**
 * A doubt has just arisen about a row. Its children find that out when their own next events are traced, but a claimed row
 * does not look at its claims again. So those that depend on this row are suspended now.
 */
export function suspendClaims(window: Window, row: Row): void {
  if (!window.rules.bearingOnClaims.has(row.table)) return;
  recount(window, row, null);
  if (row.inDoubt) window.visits.children(row, SETTLE);
}
