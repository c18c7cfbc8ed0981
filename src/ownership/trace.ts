import type { RowRef } from "../model/link.js";
import type { Problem } from "../model/problem.js";

/** A row and its chain of parents, as their newest events give them. */
export interface Relation extends RowRef {
  /** The value of the row's own store column. */
  readonly ownStore: string | null;
  /** Null when no entry of `parent` applies. */
  readonly parent: this | null;
  /** Only a known ancestor places the rows beneath it. */
  readonly standing: "known" | "unknown" | "held";
  /** What gives the row its owners if it has neither a store nor a parent. */
  readonly rule?: "shared" | "claimed";
  /** Whether it fails its table's `where`. */
  readonly filtered?: boolean;
  /** Why the row that has its parent's key may not be its parent. */
  readonly detachment?: "key_used_again" | "other_spelling";
}

/** The row is parked: it can be tried again when `waitingFor` changes. */
export interface Waiting<R> {
  readonly kind: "waiting";
  readonly waitingFor: R;
  readonly problem: Problem;
}

/** `path` has the parents that were followed, nearest first. The last of them, or else the row itself, is the anchor. */
export type Trace<R> =
  | { readonly kind: "store"; readonly store: string; readonly path: readonly R[] }
  | { readonly kind: "shared" | "claimed"; readonly anchor: R; readonly path: readonly R[] }
  /** `by` fails its table's `where`. The store is the one that the row would otherwise have, if that is known. */
  | { readonly kind: "filtered"; readonly by: R; readonly store: string | null }
  | Waiting<R>
  | { readonly kind: "no_link" };

const DIRECT: readonly never[] = [];

/** Follows a row's parents up to its anchor. */
export function trace<R extends Relation>(row: R): Trace<R> {
  if (row.ownStore !== null && !row.filtered) return { kind: "store", store: row.ownStore, path: DIRECT };
  const path: R[] = [];
  let filter = row.filtered ? row : undefined;
  let top = row;
  let waiting: Waiting<R> | undefined;
  while (top.ownStore === null && top.parent !== null && waiting === undefined) {
    const parent: R = top.parent;
    const { detachment } = top;
    if (parent.standing !== "known") waiting = waitingFor(parent, top);
    else if (detachment !== undefined) {
      waiting = { kind: "waiting", waitingFor: parent, problem: { code: detachment, table: parent.table } };
    } else {
      path.push(parent);
      top = parent;
      if (parent.filtered) filter ??= parent;
    }
  }
  if (filter !== undefined) return { kind: "filtered", by: filter, store: top.ownStore };
  if (waiting !== undefined) return waiting;
  if (top.ownStore !== null) return { kind: "store", store: top.ownStore, path };
  if (top.rule !== undefined) return { kind: top.rule, anchor: top, path };
  // An ancestor with nothing to go on was deleted or discarded as such. Its next event may still place it.
  return top === row ? { kind: "no_link" } : waitingFor(top, path.at(-2) ?? row);
}

function waitingFor<R extends Relation>(ancestor: R, child: R): Waiting<R> {
  return {
    kind: "waiting",
    waitingFor: ancestor,
    problem: { code: "missing_relation", parent: ancestor.table, child: child.table },
  };
}
