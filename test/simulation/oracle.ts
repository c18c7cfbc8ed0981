import { type Histories, hides, type Rebirth, type View } from "./histories.js";
import { type Entry, isUpsert } from "./log.js";
import { ALL_STORES, conditionsRead, matchesNothing, only, type Stores } from "./rules.js";
import { hasReplays, type Traits } from "./traits.js";

/** Each way in which the specification lets the outcome depend on when things arrived or were done. */
export type Doubt =
  /** The row, or one that it depends on, has no store or parent in the source either. It stays where it last was. */
  | "unplaced"
  /** A child or claim of an earlier life came, or may have been replayed, after the next life began. */
  | "orphan"
  /** The events do not settle which life of a key a child or claim belongs to. */
  | "life"
  /** A MySQL child is newer than the delete of its text-keyed parent. */
  | "spelling"
  /** A child names a deleted parent, whose record may have expired. */
  | "expired"
  | "invalid"
  | "discard"
  /** The row's image may have gone with an erased store that it has since left. */
  | "erasure";

export interface Owners {
  /** These have the row's current values once the stream is drained. */
  readonly must: Stores;
  /** No other may be sent them. */
  readonly may: Stores;
  readonly doubt?: Doubt;
  /** Whether the row may be held, and so be left with a tenant that had it earlier. */
  readonly mayStay?: boolean;
}

/** What the operator has done to an account's stores. */
export interface StoreHistory {
  erased(account: string): Stores;
}

type Side = "before" | "after" | "either";

const exactly = (stores: Stores): Owners => ({ must: stores, may: stores });
const held = (doubt: Doubt, may: Stores = 0): Owners => ({ must: 0, may, doubt, mayStay: true });

/** Works a row's owners out from nothing but the model's log. It keeps no results, and shares no code with the product. */
export class Oracle {
  /** Whether every event takes effect when it arrives, so that even the parking of a child can be foretold. */
  readonly #isPrompt: boolean;

  constructor(
    readonly histories: Histories,
    private readonly has: Traits,
    private readonly stores: StoreHistory,
  ) {
    this.#isPrompt = !hasReplays(has) && !has.invalid && !has.discards && !has.erasures;
  }

  /** The stores that may be sent the values with this mark. None if they are not the row's current ones. */
  entitledTo(id: string, mark: string, view: View): Stores {
    const mayBeHeldVersion = this.has.history && view.by === "arrival";
    const current = this.#current(id, view) ?? (mayBeHeldVersion ? this.#lastUpsert(id, view) : undefined);
    if (current === undefined) return 0;
    // After a discard, a row keeps its last loaded values, and those move with it.
    const isKept = (entry: Entry) => entry.order < current.order && entry.row?.values.mark === mark;
    const isCurrent =
      current.row.values.mark === mark || (this.#isDiscarded(current) && this.histories.of(id).some(isKept));
    if (isCurrent) return this.#ownersBy(current, view).may;
    if (!mayBeHeldVersion) return 0;
    // A history also gets the versions that were held, a deleted row's too. Whether each was the tenant's is checked later, in the
    // source's order.
    const earlier = this.histories.newest(id, view, (entry) => isKept(entry) && isUpsert(entry) && !entry.isInvalid);
    return earlier ? this.#ownersBy(earlier, view).may & this.#ownersBy(current, view).may : 0;
  }

  /** The stores that may know that the row exists or existed. */
  entitledToKey(id: string, view: View): Stores {
    const upsert = this.#lastUpsert(id, view);
    return upsert === undefined ? 0 : this.#ownersBy(upsert, view).may;
  }

  /** Whether events of the row may still be held once all of `view` has been routed. */
  mayBeHeld(id: string, view: View): boolean {
    if (this.outcome(id, view).mayStay) return true;
    // A deleted row's versions wait for its history for as long as its last upsert would have.
    const upsert = this.has.history ? this.histories.newest(id, view, isUpsert) : undefined;
    return upsert !== undefined && (upsert.isInvalid || this.#ownersBy(upsert, view).mayStay === true);
  }

  #lastUpsert(id: string, view: View) {
    return this.histories.newest(id, view, (entry) => isUpsert(entry) && !entry.isInvalid);
  }

  /** Who has the row once all of `view` has been routed, and its invalid events discarded. */
  outcome(id: string, view: View): Owners {
    const newest = this.histories.newest(id, view);
    if (!isUpsert(newest)) return this.#mayOutliveCascade(newest, view) ? held("discard") : exactly(0);
    if (newest.isInvalid) return held("invalid");
    const owners = this.#ownersBy(newest, view);
    const doubt = this.#doubtOfValues(newest, view);
    // A row that is still in the erased store is owed to nobody, so its lost image leaves nothing open.
    if (doubt === "erasure" && (owners.may & ~this.stores.erased(newest.account)) === 0) return owners;
    return doubt ? { ...owners, must: 0, doubt, mayStay: owners.mayStay || doubt !== "erasure" } : owners;
  }

  /** The row's newest valid upsert, unless it has been deleted since. */
  #current(id: string, view: View) {
    // A truncate or a cascade names no row, so nothing marks the row while one waits in quarantine.
    const mayWait = ({ op }: Entry) => view.by === "arrival" && !this.#isPrompt && (op === "t" || op === "cascade");
    const newest = this.histories.newest(id, view, (entry) => !entry.isInvalid && !mayWait(entry));
    return newest && isUpsert(newest) ? newest : undefined;
  }

  #ownersBy(upsert: Entry, view: View): Owners {
    const owners = this.#byRules(upsert, view);
    const { omitted, table } = upsert;
    const needsImage = omitted?.columns.includes("kind") && conditionsRead(table, "kind");
    if (needsImage && this.#isOvertaken(upsert)) return held("unplaced", owners.may);
    const doubt = needsImage && this.#doubtOfValues(omitted.basis, view);
    return doubt ? held(doubt, owners.may) : owners;
  }

  /** Whether a later truncate came first. It has taken the row's image, and the place of any truncate before it. */
  #isOvertaken(upsert: Entry): boolean {
    const overtakes = ({ op, order, arrival }: Entry) => op === "t" && order > upsert.order && arrival < upsert.arrival;
    return this.histories.of(upsert.row.id).some(overtakes);
  }

  #byRules(upsert: Entry, view: View): Owners {
    const { table, links } = upsert.row;
    if (links.isFiltered) return exactly(0);
    if (links.store !== null) return exactly(only(links.store));
    if (links.parent !== undefined) return this.#throughParent(upsert, view);
    if (links.isShared) return exactly(ALL_STORES);
    if (!table.isClaimed) return held("unplaced");
    return this.#throughClaims(upsert, view);
  }

  #throughParent(child: Entry, view: View): Owners {
    const { id } = child.row.links.parent;
    const newest = this.histories.newest(id, view, isUpsert);
    if (newest === undefined) return view.by === "order" ? this.#reachingBack(id, view) : held("unplaced");
    if (this.has.retention && view.by === "arrival" && this.#namedDeleted(child)) {
      const upserts = this.histories.of(id).filter((entry) => isUpsert(entry) && entry.arrival <= view.upTo);
      return held(
        "expired",
        upserts.reduce((may, one) => may | this.#ownersBy(one, view).may, 0),
      );
    }
    let possible: Stores | undefined;
    for (const rebirth of this.histories.rebirths(id, view)) {
      const side = this.#sideOf(child, rebirth);
      if (side === "after") continue;
      const owners = rebirth.last ? this.#asParent(rebirth.last, view) : exactly(0);
      if (side === "either") {
        possible = (possible ?? 0) | owners.may;
        continue;
      }
      if (possible !== undefined) return held("life", possible | owners.may);
      const isLate = child.arrival > rebirth.first.arrival;
      if (view.by === "order" || (!isLate && !hasReplays(this.has))) return owners;
      return held("orphan", this.#isPrompt ? 0 : owners.may);
    }
    const owners = this.#asParent(newest, view);
    if (possible !== undefined) return held("life", possible | owners.may);
    // While no child's table is configured, a deleted row does not keep its transaction. So a create in that same one passes
    // for another life, and the children that come late are parked.
    const precedes = ({ op, order, arrival }: Entry) => op === "d" && order > child.order && arrival < child.arrival;
    if (this.has.late_tables && this.histories.of(id).some((one) => precedes(one) && one.order < newest.order))
      return held("orphan", owners.may);
    if (!this.has.mysql || newest.table.keyType !== "text" || view.by === "order") return owners;
    const [removal] = this.histories.removals(id, view);
    if (removal === undefined || removal.order > child.order) return owners;
    const mustPark = this.#isPrompt && removal.op === "d" && removal.arrival < child.arrival;
    return held("spelling", mustPark ? 0 : owners.may);
  }

  /** Whether a child was written while its parent was deleted. */
  #namedDeleted(child: Entry): boolean {
    const history = this.histories.of(child.row.links.parent.id);
    const last = history.findLast(({ order }) => order < child.order);
    return last !== undefined && !isUpsert(last);
  }

  /** An invalid event may still show that the row has gone elsewhere, and then its children must not go where it was. */
  #asParent(upsert: Entry, view: View): Owners {
    const owners = this.#ownersBy(upsert, view);
    return upsert.isInvalid ? held("invalid", owners.may) : owners;
  }

  /** A row's first link also places the versions of its children from before it was created. */
  #reachingBack(id: string, view: View): Owners {
    const first = this.histories.of(id).find((entry) => isUpsert(entry) && !hides(view, entry));
    if (first === undefined) return held("unplaced");
    return held(
      "unplaced",
      this.#ownersBy(first, view).may | this.#ownersBy(first, { ...view, upTo: first.order }).may,
    );
  }

  /** Whether a child or claim was written before or after the delete that ended a life. */
  #sideOf(entry: Entry, rebirth: Rebirth): Side {
    const side = this.#sideAt(entry.order, rebirth);
    if (!entry.followsFailover) return side;
    // Between a delete from before a failover and the next create, only a position could tell, and that has started again.
    if (side === "after" && entry.order < rebirth.first.order && !rebirth.removals[0]?.followsFailover) return "either";
    if (entry.op !== "r") return side;
    // A snapshot's row that has a lower position than the event that it repeats counts as that event's duplicate.
    const repeated = this.histories.of(entry.row.id).find(({ row }) => row === entry.row);
    return side === this.#sideAt(repeated.order, rebirth) ? side : "either";
  }

  #sideAt(order: number, { last, removals, first }: Rebirth): Side {
    if (order > first.order) return "after";
    const [earliest = first, latest = first] = [removals[0], removals.at(-1)];
    // If the delete had not taken effect by the create, then the create stands in for it.
    const wasMissed =
      earliest.arrival > first.arrival || (earliest.op !== "d" && (!this.#isPrompt || this.#isOvertaken(first)));
    if (order > latest.order) return wasMissed && last ? "either" : "after";
    return order > earliest.order || !last || last.isInvalid || first.isInvalid ? "either" : "before";
  }

  /** Each life of a key has the claims that were written after the last life's delete, and before its own. */
  #throughClaims({ row: { id }, order }: Entry, view: View): Owners {
    const rebirths = this.histories.rebirths(id, view);
    const earlier = rebirths.filter(({ first }) => first.order <= order);
    const next = rebirths[earlier.length];
    let [must, may] = [0, 0];
    let doubt: Doubt | undefined;
    for (const claim of this.histories.claimsOn(id)) {
      const sides = earlier.map((rebirth) => this.#sideOf(claim, rebirth));
      const ending = next ? this.#sideOf(claim, next) : "before";
      if (claim[view.by] > view.upTo || sides.includes("before") || ending === "after") continue;
      // While a claimer is held, the tenant keeps what an earlier version of it brought.
      const claimer = this.outcome(claim.row.id, { ...view, hidesInvalidFrom: undefined });
      if (claimer.mayStay) doubt ??= claimer.doubt;
      if (claim !== this.#current(claim.row.id, view)) continue;
      may |= this.#ownersBy(claim, view).may;
      const mayBeLate = next !== undefined && (claim.arrival > next.first.arrival || hasReplays(this.has));
      const open = [...sides, ending].includes("either") ? "life" : mayBeLate ? "orphan" : undefined;
      doubt ??= open ?? claimer.doubt;
      if (open === undefined) must |= claimer.must;
    }
    return { must, may, doubt, mayStay: doubt !== undefined };
  }

  /** Why the product may lack some of an upsert's values. */
  #doubtOfValues(upsert: Entry, view: View): Doubt | undefined {
    if (upsert.isInvalid) return "invalid";
    if (this.#isDiscarded(upsert)) return "discard";
    if (view.by === "arrival" && this.#wasInErasedStore(upsert, view.upTo)) return "erasure";
    return upsert.omitted && this.#doubtOfValues(upsert.omitted.basis, view);
  }

  /** After a failover, a snapshot's row that repeats a held event may count as its duplicate, and so is lost with it. */
  #isDiscarded(upsert: Entry) {
    if (upsert.op !== "r" || !upsert.followsFailover) return upsert.isDiscarded;
    const isRepeated = ({ order, row }: Entry) => order <= upsert.order && row === upsert.row;
    return this.histories.of(upsert.row.id).some((entry) => entry.isDiscarded && !entry.isInvalid && isRepeated(entry));
  }

  #wasInErasedStore(upsert: Entry, until: number): boolean {
    const erased = this.stores.erased(upsert.account);
    if (erased === 0) return false;
    // With no other owner in sight, a row is still the property of the store that it was in.
    if (matchesNothing(upsert.table, { ...upsert.row.links, isFiltered: false })) {
      const earlier = this.histories.of(upsert.row.id).filter((one) => one.order < upsert.order && isUpsert(one));
      return earlier.some((one) => this.#wasInErasedStore(one, until));
    }
    // An erased store's event is dropped even while it waits for a new generation. Its row then stays in that store until its
    // next event, and so do the children that come meanwhile.
    const { store, parent } = upsert.row.links;
    const above =
      store === null && parent
        ? this.histories.newest(parent.id, { by: "arrival", upTo: upsert.arrival }, isUpsert)
        : undefined;
    if (above?.followsFailover && upsert.followsFailover && this.#wasInErasedStore(above, upsert.arrival)) return true;
    const next = this.histories.of(upsert.row.id).find((entry) => entry.order > upsert.order && entry.op !== "t");
    for (let upTo = upsert.arrival; upTo <= Math.min(until, next?.arrival ?? until); upTo++) {
      if (this.#homesOf(upsert, { by: "arrival", upTo }) & erased) return true;
    }
    return false;
  }

  /** The stores whose property a row may be. A filtered row has one too, and a claimed or shared row has none. */
  #homesOf(upsert: Entry, view: View): Stores {
    const { store, parent } = upsert.row.links;
    if (store !== null) return only(store);
    if (matchesNothing(upsert.table, { ...upsert.row.links, isFiltered: false })) {
      // Such a row is still its last store's, and so are the rows beneath it.
      const last = this.histories.newest(upsert.row.id, view, (one) => one.order < upsert.order && isUpsert(one));
      return last ? this.#homesOf(last, view) : 0;
    }
    if (parent === undefined) return 0;
    const earlier = this.histories.rebirths(parent.id, view).filter(({ first }) => first.order > upsert.order);
    const lives = [...earlier.map(({ last }) => last), this.histories.newest(parent.id, view, isUpsert)];
    return lives.reduce((homes, life) => homes | (life ? this.#homesOf(life, view) : 0), 0);
  }

  /** A cascade does not pass through an ancestor whose events were dropped, as the product does not have that row. */
  #mayOutliveCascade(removal: Entry, view: View): boolean {
    if (removal.op !== "cascade" || !(this.has.discards || this.has.erasures)) return false;
    const { id } = removal.row.links.parent;
    const before: View = { by: "order", upTo: removal.order };
    const cause = this.histories.newest(id, before);
    if (cause.op !== "cascade") return false;
    return (
      !!this.#doubtOfValues(this.histories.newest(id, before, isUpsert), view) || this.#mayOutliveCascade(cause, view)
    );
  }
}
