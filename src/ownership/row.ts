import { createHash } from "node:crypto";
import type { Place } from "../decode/event.js";
import type { Stamp } from "../model/version.js";
import type { Cause, Scope } from "../rows/catalog.js";
import { type Comparison, loosestSpelling, sameKey, sameStore } from "../values/key-value.js";
import type { HeldEvent, Why } from "./held-event.js";
import type { Relation } from "./resolve.js";

/** A row's held events, folded. */
export interface Pending {
  /** What the row becomes when it resolves. */
  image: string;
  shape: string | null;
  position: string;
  parked: number;
  quarantined: number;
  /** Tells whether a retry ended as the last try did. */
  why: string;
  /** Whether a held event gave the row another store or parent. */
  moved: boolean;
}

/** A row's events in quarantine as `position_regressed`, with the version and digest of the latest. */
interface Regressed extends Stamp {
  readonly count: number;
  /** Whether one of them is a delete. */
  readonly deletes: boolean;
  readonly digest: string;
}

interface Invalid extends Stamp {
  readonly causeId: number;
  /** Where those events leave the row, if elsewhere. A new parent is not followed, and so gives no store. */
  readonly to?: { readonly store: string | null };
}

interface Outdated extends Stamp {
  /** Set while the event is held. */
  readonly causeId?: number;
  /** Where it puts the row. An older event that is still on its way may show that this was a move. */
  readonly place?: Place;
}

/** The events that have been applied at the row's present version, if there are several. */
export interface Tie {
  /** One for each event's values. Null if they are not known, so that any event may be one of them. */
  readonly digests: readonly string[] | null;
  /** The arrival of the last one's redelivery, if it has shown the events before it to be redeliveries too. */
  readonly repeatedAt?: number;
  /** Whether each had new values and a higher ordinal than the one before, as the rows of a single statement have. */
  readonly ascending: boolean;
  /** Whether one of them gave the row another store or parent. */
  readonly moved: boolean;
}

/** What few rows have. */
export interface Marks {
  regressed?: Regressed;
  /** The row's newest event is in quarantine as invalid, and it or one before it moves the row. */
  invalid?: Invalid;
  /** The row's newest event could not be applied, so the values that it had before cannot fill a later one. */
  outdated?: Outdated;
  /** Waits for the end of a replay or discard. */
  unsettled?: true;
  /** Deleted with its parent. It keeps its image until it is known that this was no key change. */
  cascaded?: Stamp;
  /** Its last delete that was no key change, if that may cascade to children that a replay brings. */
  deleted?: Stamp;
  /** Its own version, where a cascade has given it that of its parent's delete. */
  beforeCascade?: Stamp;
  tie?: Tie;
  /** The latest time of an event that it took although that fell behind its table's timeline. */
  behindUntil?: number;
  /** The arrival of a snapshot's row that was a duplicate, and still shows that the source has the row. */
  sent?: number;
  /** Its newest event was discarded. */
  discarded?: true;
  /** Columns that a discarded event changed, so that the image cannot fill them. */
  stale?: string[];
}

/** A row's ownership and image, with the version and the relations that its newest event gave, held or not. */
export class Row implements Relation, Stamp {
  rank: string | null = null;
  time: number | null = null;
  /** The latest commit time that the row has had. */
  latest: number | null = null;
  /** The number that its newest event had among the rows of a MySQL statement. */
  ordinal = 0;
  /** Zero for a row that is known only because a child names it. */
  arrival = 0;
  ownStore: string | null = null;
  parent: this | null = null;

  store: string | null = null;
  tenant: string | null = null;
  live = false;
  image: string | null = null;
  shape: string | null = null;

  pending: Pending | null = null;
  cause: Cause | null = null;
  marks: Marks | null = null;

  // The rest lasts for one window.
  changed: "nothing" | "cause" | "all" = "nothing";
  storedParentId: number | null = null;
  /** Whether the state has held events of this row, as far as this window has left them. */
  hasStoredHeld = false;
  /** Replaces the reason of those events. */
  newWhy: Why | null = null;
  newHeld: HeldEvent[] | null = null;
  /** The children in the window. Some may have left since. */
  children: Row[] | null = null;
  /** Whether the state has no child that the window lacks. */
  hasAllChildren: boolean;
  /** Another row of the window with this hash. */
  sameHash: Row | undefined;

  constructor(
    readonly id: number,
    readonly scope: Scope,
    public key: string,
    readonly hash: number,
    readonly stored: boolean,
  ) {
    this.hasAllChildren = !stored;
  }

  get table(): string {
    return this.scope.table;
  }

  get standing(): Relation["standing"] {
    if (this.arrival === 0) return "unknown";
    return this.pending !== null || this.inDoubt ? "held" : "known";
  }

  /** Whether an event that cannot be applied yet may have taken the row elsewhere. */
  get inDoubt(): boolean {
    if (this.marks === null) return false;
    return this.marks.unsettled === true || this.marks.invalid !== undefined || this.lastRegressed !== null;
  }

  /** The row's latest event, if that is in quarantine as regressed. */
  get lastRegressed(): Regressed | null {
    const regressed = this.marks?.regressed;
    return regressed && (regressed.time ?? -Infinity) > (this.latest ?? -Infinity) ? regressed : null;
  }

  /** A discarded event's row is in no tenant, but the source still has it. */
  get exists(): boolean {
    return this.live || this.pending !== null || this.marks?.discarded === true;
  }

  isMovedTo({ store = this.ownStore, parentKey }: Place): boolean {
    if (store === false || !sameStore(store, this.ownStore)) return true;
    return store === null && parentKey !== undefined && !this.hasParent(parentKey);
  }

  hasParent(key: string | null): boolean {
    const { parent } = this;
    return parent === null || key === null ? parent === key : hasKey(parent, key, parent.scope.facts.keyComparisons);
  }

  moveTo(store: string | null): void {
    this.ownStore = store;
    this.setParent(null);
  }

  mark(marks: Marks): void {
    const all = { ...this.marks, ...marks };
    this.marks = Object.values(all).some((value) => value !== undefined) ? all : null;
  }

  setParent(parent: this | null): void {
    this.parent = parent;
    if (parent === null) return;
    if (parent.children === null) parent.children = [this];
    else parent.children.push(this);
  }
}

/** Keeps apart the equal keys of different tables and accounts. Part of the stored format. */
export function hashIn(scope: Pick<Scope, "id">, keyHash: number): number {
  return keyHash ^ Math.imul(scope.id, 0x9e3779b1);
}

export function digest(text: string): string {
  return createHash("sha256").update(text).digest("base64url");
}

/** No real key looks like this, since one that opens with a quote is a whole JSON string. */
const ERASED = '"erased:';

export function isErasedKey(key: string): boolean {
  return key.startsWith(ERASED);
}

export function hasKey(row: Row, key: string, comparisons: readonly Comparison[]): boolean {
  if (!isErasedKey(row.key)) return sameKey(row.key, key, comparisons);
  return row.key === erasedKey(key) || row.key === ERASED + digest(key);
}

/** A key may be personal data too. Its digest still lets later events find the row. */
export function erasedKey(key: string): string {
  return isErasedKey(key) ? key : ERASED + digest(loosestSpelling(key));
}
