import type { DeliveredRow } from "../model/delivery.js";
import type { Deletion } from "../model/history.js";
import type { Place } from "../model/link.js";
import type { Stamp } from "../model/version.js";
import type { Scope } from "./scope.js";

// What one row holds. Nothing in this folder knows who owns a row, or does any I/O.
//
// Terms
//   version   A position in the source's log, with the commit time. See `model/version.ts`.
//   arrival   A message's number in transport order. It settles ties between versions. The two together are a stamp.
//   image     All of a row's values, as JSON, with unchanged TOAST values filled in.
//   held      An event that is kept and not yet routed. It is *folded* into its row if it is valid and in order, and only
//             the row's owner is in question. Otherwise it is *unfolded*: the row has only a note of it, among its `doubts`.
//
// Invariants
//   1. A row's stamp is that of its newest folded or applied event, and never goes back. An older event changes nothing.
//      The one exception is a row that a cascade deleted: it takes its parent's stamp, and remembers its own.
//   2. A tenant may be sent only the image of a `live` row. While a row is `held`, its tenants keep the image that they
//      have, which is `before`, and nobody is sent the new one.
//   3. A value that an event leaves out is filled only from the event just before it. If an unfolded or discarded event
//      came between, the placeholder stays, and the row fails at the load. A wrong value would go unnoticed.
//   4. A deleted row keeps its stamp, so that no redelivery brings it back. If its record expires, its table's horizon does that.
//   5. A held row has folded events. So may a deleted or cascaded one, whose table's history is still owed those versions.
//
// States
//
//                       hold                          accept
//        UNSEEN ---------------------> HELD ---------------------+
//          |                          ^  |                       |
//          | accept              hold |  | dropHeld: back to     |
//          v                          |  v the state before      |
//         LIVE <----------------------+--------------------------+
//        |  |  |
//        |  |  +-- setAside ----> SET ASIDE      The source has the row, and no tenant may. Its event was discarded,
//        |  |                                    or its store was erased.
//        |  +-- deleteWithParent --> CASCADED -- restore --> LIVE or HELD, if the parent's delete was half of a key change.
//        |                              |
//        +-- remove --> DELETED <-------+ remove
//
//   A newer event takes DELETED, CASCADED and SET ASIDE to HELD or LIVE, just as it does UNSEEN. `remove` and `setAside`
//   apply in every state. FORMER is never entered: a row is made in it, to stand for one whose key has been used again.
//
// Each arrow is the function of that name below. So are three changes that the diagram leaves out: `eraseImages` and `forget` drop a
// row's values in any state, and `resume` ends a pass through its earlier versions. They change the row alone. `ownership/settle.ts`
// pairs each with what its tenants must be told. Outside this file, `content` is assigned only to read a stored row or make a former one.

export interface Values {
  readonly image: string;
  /** The schema wrapper's types, as JSON. */
  readonly shape: string | null;
}

export interface Live extends Values {
  readonly state: "live";
  /** Columns that a discarded event changed, so that the image cannot fill them. */
  readonly stale?: readonly string[];
}

/** The values of the row's newest folded event. */
export interface Held extends Values {
  readonly state: "held";
  readonly before: Exclude<Content, Held>;
}

/** The row's folded events. */
export interface Folded {
  /** The newest one's place in transport order. */
  readonly arrival: number;
  /** The newest one's log position. */
  readonly position: string;
  /** Whether one of them gave the row another link. */
  readonly moved: boolean;
  /** How many there are of each outcome. */
  parked: number;
  quarantined: number;
  /** Tells whether a retry ended as the last try did. */
  lastTry: string;
  /** Of a deleted row, that delete. Of a held one, the delete that came just before its newest event, if one did. */
  deletion: Deletion | undefined;
  unrecorded: Unrecorded | undefined;
}

/** A delete that has taken a row from its tenants, and is not in their histories yet. The values are the key's. */
export interface Unrecorded extends Deletion, Values {
  readonly from: readonly (readonly [tenant: string, Pick<DeliveredRow, "store" | "shared">])[];
}

export interface Deleted {
  readonly state: "deleted";
  /** The truncate that deleted it. Otherwise the row's own stamp says when. */
  readonly at?: Stamp;
  /** The rest is kept only where other rows depend on this one. See `lives.ts`. */
  readonly transaction?: string;
  readonly lastUpsert?: Stamp;
}

export type Content =
  /** Known only because another row names it. */
  | { readonly state: "unseen" }
  | Live
  | Held
  | Deleted
  | { readonly state: "cascaded"; readonly by: Stamp; readonly values: Values | null }
  /** The image serves only to fill the next event. */
  | { readonly state: "set_aside"; readonly image: string | null }
  | { readonly state: "former"; readonly lastUpsert?: Stamp };

const UNSEEN: Content = { state: "unseen" };
export const DELETED: Deleted = { state: "deleted" };

/** A row's events in quarantine as `position_regressed`, with the version and digest of the latest. */
interface Regressed extends Stamp {
  readonly count: number;
  /** Whether one of them ends the row's life: a delete, or a create, which shows that a delete came before it. */
  readonly deletes: boolean;
  readonly digest: string;
}

interface Invalid extends Stamp {
  readonly causeId: number;
  /** Where those events leave the row, if elsewhere. Only a store of its own is followed. */
  readonly to?: { readonly store: string | null };
}

interface Outdated extends Stamp {
  /** Set while the event is held. */
  readonly causeId?: number;
  /** Where it puts the row. An older event that is still on its way may show that this was a move. */
  readonly place?: Place;
  /** Set if it was a delete, and has been discarded. */
  readonly deleted?: true;
  /** Set if the event gives no place, as a delete does not. `place` is then that of the earlier one with this stamp. */
  readonly placedAt?: Stamp;
  /** The commit time of the first such upsert since the row's last applied event. If that was a delete, its key was in use by then. */
  readonly firstUpsertAt?: number;
}

/** Why a row's content or link may not be the source's. Each comes from another event, so several can hold at once. */
export interface Doubts {
  readonly regressed?: Regressed;
  /** The row's newest event is in quarantine as invalid, and it or one before it moves the row. */
  readonly invalid?: Invalid;
  /** The row's newest event could not be applied, so the values that it had before cannot fill a later one. */
  readonly outdated?: Outdated;
  /** A replay or discard is under way, and may have further events of the row. */
  readonly unsettled?: true;
  /** A change of rules is under way, and has found the row's owners to come the same way as before, or another. */
  readonly relinked?: "same" | "changed";
}

/** The events that have been applied at the row's present version, if there are several. */
export interface Tie {
  /** One for each event's values. Null if they are not known, so that any event may be one of them. */
  readonly digests: readonly string[] | null;
  /** The arrival of the last one's redelivery, if it has shown the events before it to be redeliveries too. */
  readonly repeatedAt?: number;
  /** Whether each had new values and a higher ordinal than the one before, as the rows of a single statement have. */
  readonly ascending: boolean;
  /** Whether one of them gave the row another link. */
  readonly moved: boolean;
}

/** What a few rows must remember of earlier events, to judge those that come late or again. */
export interface Past {
  readonly tie?: Tie;
  /** The values of the newest event are gone, so an event with its version is taken for a repeat. */
  readonly valuesLost?: true;
  /** The latest time of an event that it took although that fell behind its table's timeline. */
  readonly behindUntil?: number;
  /** The arrival of a snapshot's row that was a duplicate, and still shows that the source has the row. */
  readonly sent?: number;
  /** Its last delete that was no key change, if that may cascade to children that a replay brings. */
  readonly deleted?: Stamp;
  /** Its own stamp, where a cascade has given it that of its parent's delete. */
  readonly beforeCascade?: Stamp;
  /** The delete of the last row that had this key. What is older than that names that row. */
  readonly bornAfter?: Stamp;
  /** The commit time of the create that followed it. */
  readonly bornAt?: number;
  /** Set if an earlier row with this key was never seen to be deleted: its last version. A late truncate may tell when it was. */
  readonly vanishedAfter?: Stamp;
  /** The ids of the latest former rows that had its key. */
  readonly formers?: readonly number[];
  /** Its earlier values were erased when it had this version. The arrival is that of the first message after the erasure. */
  readonly erased?: Stamp & { readonly erasure: number };
  /** Such an erasure has left only a digest of its key, which was text. Its newer children must stay parked: see `lives.ts`. */
  readonly hadTextKey?: true;
}

export class RowContent implements Stamp {
  rank: string | null = null;
  time: number | null = null;
  arrival = 0;
  /** The latest commit time that the row has had. */
  latest: number | null = null;
  /** The number that its newest event had among the rows of a MySQL statement. */
  ordinal = 0;
  content: Content = UNSEEN;
  folded: Folded | null = null;
  doubts: Doubts | null = null;
  past: Past | null = null;

  constructor(
    readonly scope: Scope,
    public key: string,
  ) {}

  get table(): string {
    return this.scope.table;
  }

  get isUnseen(): boolean {
    return this.content.state === "unseen";
  }

  /** Whether the source has the row. */
  get exists(): boolean {
    const { state } = this.content;
    return state === "live" || state === "held" || state === "set_aside";
  }

  get held(): Held | null {
    return this.content.state === "held" ? this.content : null;
  }

  /** The values that the row's tenants have, if it has any tenants. */
  get live(): Live | null {
    const content = this.content.state === "held" ? this.content.before : this.content;
    return content.state === "live" ? content : null;
  }

  /** Whether an event that cannot be applied yet may have taken the row elsewhere. */
  get inDoubt(): boolean {
    if (this.doubts === null) return false;
    const { unsettled, relinked, invalid } = this.doubts;
    return (unsettled ?? relinked ?? invalid ?? this.lastRegressed) !== null;
  }

  /** The row's latest event, if that is in quarantine as regressed. */
  get lastRegressed(): Regressed | null {
    const regressed = this.doubts?.regressed;
    return regressed && (regressed.time ?? -Infinity) > (this.latest ?? -Infinity) ? regressed : null;
  }

  /** Undefined takes an entry away, here and in `remember`. */
  doubt(doubts: Doubts): void {
    this.doubts = merged(this.doubts, doubts);
  }

  remember(past: Past): void {
    this.past = merged(this.past, past);
  }
}

function merged<T extends object>(old: T | null, changes: T): T | null {
  const all = { ...old, ...changes };
  return Object.values(all).some((value) => value !== undefined) ? all : null;
}

export function accept(row: RowContent, { image, shape }: Values): void {
  row.content = { state: "live", image, shape };
}

/** Folds the event whose stamp the row has just taken. The caller counts it. */
export function hold(row: RowContent, { image, shape }: Values, position: string, moves: boolean): Folded {
  const { content, arrival } = row;
  // From now on the row has had an event, and can no longer be restored to what it was before a cascade.
  const settled = content.state === "held" ? content.before : content;
  const before = settled.state === "live" || settled.state === "set_aside" ? settled : DELETED;
  const { parked = 0, quarantined = 0, moved = false, unrecorded } = row.folded ?? {};
  const deletion = row.exists ? undefined : row.folded?.deletion;
  row.content = { state: "held", image, shape, before };
  row.folded = { arrival, position, moved: moved || moves, parked, quarantined, lastTry: "", deletion, unrecorded };
  return row.folded;
}

/** Gives a row its state back, after some of its earlier versions were accepted one by one. A held row keeps the last beneath it. */
export function resume(row: RowContent, newest: Content): void {
  const before = row.held?.before ?? (row.content as Held["before"]);
  row.content = newest.state === "held" ? { ...newest, before } : newest;
}

/** With `stale`, the held events were discarded, and had changed those columns. */
export function dropHeld(row: RowContent, stale: readonly string[] = []): void {
  const before = row.held?.before ?? row.content;
  const isStale = before.state === "live" && stale.length > 0;
  row.content = isStale ? { ...before, stale: [...new Set([...(before.stale ?? []), ...stale])] } : before;
}

export function remove(row: RowContent, how: Deleted = DELETED): void {
  row.content = how;
}

export function setAside(row: RowContent, image: string | null): void {
  row.content = { state: "set_aside", image };
}

/** Keeps `values` until it is known that the parent's delete was no key change. */
export function deleteWithParent(row: RowContent, by: Stamp, values: Values | null): void {
  row.content = { state: "cascaded", by, values: values && { image: values.image, shape: values.shape } };
}

export function restore(row: RowContent): void {
  if (row.content.state !== "cascaded") return;
  const { values } = row.content;
  Object.assign(row, row.past?.beforeCascade);
  row.remember({ beforeCascade: undefined, valuesLost: values === null || undefined });
  if (values === null) setAside(row, null);
  else if (row.folded === null) accept(row, values);
  else {
    row.content = { state: "held", ...values, before: DELETED };
    row.folded.deletion = undefined;
  }
}

/** Changes the images, and not the state. Tells whether that changed any. */
export function rewriteImages(row: RowContent, rewrite: (image: string) => string): boolean {
  let changed = false;
  const apply = <T extends { readonly image: string | null }>(values: T): T => {
    const image = values.image && rewrite(values.image);
    changed ||= image !== values.image;
    return image === values.image ? values : { ...values, image };
  };
  const settled = (content: Held["before"]): Held["before"] => {
    if (content.state === "cascaded") return { ...content, values: content.values && apply(content.values) };
    return "image" in content ? apply(content) : content;
  };
  const { content } = row;
  row.content = content.state === "held" ? { ...apply(content), before: settled(content.before) } : settled(content);
  return changed;
}

/** For a row of an erased store. A held event stays, as it takes the row to another. */
export function eraseImages(row: RowContent): void {
  const { content } = row;
  const gone = { state: "set_aside", image: null } as const;
  if (content.state === "held") row.content = { ...content, before: gone };
  else if (content.state === "cascaded") remove(row);
  else if (row.exists) row.content = gone;
}

/** For a table that has left the configuration for good. */
export function forget(row: RowContent): void {
  Object.assign(row, { rank: null, time: null, arrival: 0, latest: null, ordinal: 0, doubts: null, past: null });
  row.content = UNSEEN;
}
