import type { Moved } from "../config/fields.js";
import type { DecodeRules } from "../decode/decode.js";
import type { QuarantineReason } from "../decode/event.js";
import { Batch } from "../lake/batch.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Directory } from "../registry/directory.js";
import { type Counts, type Memory, type Scope, UNSETTLED } from "../rows/catalog.js";
import { hashText } from "../values/key.js";
import { type Comparison, hashKey } from "../values/key-value.js";
import type { HeldEvent } from "./held-event.js";
import { hashIn, hasKey, Row } from "./row.js";
import type { Effect, Task } from "./task.js";

export interface Rules extends DecodeRules {
  /** The tables that are another's parent. */
  readonly parents: ReadonlySet<string>;
  /** Those whose deletes cascade. */
  readonly cascading: ReadonlySet<string>;
  /** Those whose rows are deleted with their parent. */
  readonly cascaded: ReadonlySet<string>;
  /** For each table, the ancestor that has no parent. */
  readonly roots: ReadonlyMap<string, string>;
  readonly moves: readonly Moved[];
  /** Whether the source says `order: arrival`. */
  readonly trustsArrival: boolean;
}

export function parentTableOf({ tables, formerTables }: Rules, table: string): string | undefined {
  return (tables.get(table) ?? formerTables.get(table))?.parent?.table;
}

export interface Registries {
  readonly revision: number;
  readonly directory: Directory;
  /** Every tenant that may hold rows, also those that no mapping names any more. Erased ones are left out. */
  readonly tenants: ReadonlyMap<string, MappedTenant>;
}

/** The rows that one routing window works on, and all that it will commit. Does no I/O. */
export class Window {
  readonly rows: Map<number, Row> = new Map();
  readonly changedRows: Row[] = [];
  readonly batches: Map<string, Batch> = new Map();
  readonly newLoose: HeldEvent[] = [];
  readonly removedHeld: number[] = [];
  /** Rows whose stored held events all go. */
  readonly releasedRows: number[] = [];
  readonly inboxIds: number[] = [];
  messages = 0;
  /** Roughly the text that the window keeps in memory. */
  bytes = 0;
  /** Whether the window has changes that a scan of the state would need to see. */
  hidesFromScans = false;

  readonly counts: Counts;
  readonly directory: Directory;
  readonly #byHash = new Map<number, Row>();
  readonly #waves = new Map<Effect, Set<number>>();

  constructor(
    readonly memory: Memory,
    readonly registries: Registries,
    readonly rules: Rules,
    readonly now: number,
  ) {
    this.counts = memory.progress.counts;
    this.directory = registries.directory;
  }

  /** `comparisons` default to those that the table's own events have shown. */
  find(
    scope: Scope,
    key: string,
    keyHash: number = hashKey(key),
    comparisons: readonly Comparison[] = scope.facts.keyComparisons,
  ): Row | undefined {
    const formerHash = this.formerHashOf(key, keyHash);
    const row = this.#newest(scope, key, keyHash, comparisons);
    return row === undefined && formerHash !== keyHash ? this.#newest(scope, key, formerHash, comparisons) : row;
  }

  /** Format 1 hashed a key as it was spelt. Its migration changed that for every key but the erased, which it cannot read. */
  formerHashOf(key: string, keyHash: number): number {
    return this.directory.hasErased ? hashText(key) : keyHash;
  }

  #newest(scope: Scope, key: string, keyHash: number, comparisons: readonly Comparison[]): Row | undefined {
    let newest: Row | undefined;
    for (let row = this.#byHash.get(hashIn(scope, keyHash)); row !== undefined; row = row.sameHash) {
      if (row.scope === scope && row.arrival >= (newest?.arrival ?? 0) && hasKey(row, key, comparisons)) newest = row;
    }
    return newest;
  }

  /** Other rows that have this one's key in another spelling, from before its type was known. */
  twinsOf(row: Row): Row[] {
    const twins: Row[] = [];
    const { scope, key } = row;
    for (let other = this.#byHash.get(row.hash); other !== undefined; other = other.sameHash) {
      if (other !== row && other.scope === scope && hasKey(other, key, scope.facts.keyComparisons)) twins.push(other);
    }
    return twins;
  }

  /** The row with this key, new if need be. The state must have been asked for it first. */
  row(scope: Scope, key: string, keyHash: number, comparisons?: readonly Comparison[]): Row {
    let row = this.find(scope, key, keyHash, comparisons);
    if (row === undefined) {
      row = new Row(this.memory.newId(), scope, key, hashIn(scope, keyHash), false);
      this.memory.seen?.add(row.hash);
      this.add(row);
      this.change(row);
    }
    return row;
  }

  add(row: Row): void {
    row.sameHash = this.#byHash.get(row.hash);
    this.#byHash.set(row.hash, row);
    this.rows.set(row.id, row);
  }

  change(row: Row, what: "cause" | "all" = "all"): void {
    if (row.changed === "nothing") this.changedRows.push(row);
    if (row.changed !== "all") row.changed = what;
  }

  batch(tenant: MappedTenant): Batch {
    let batch = this.batches.get(tenant.tenantId);
    if (batch === undefined) {
      batch = new Batch(tenant, this.memory.source);
      this.batches.set(tenant.tenantId, batch);
    }
    return batch;
  }

  mayHaveChildren(row: Row): boolean {
    return row.hasAllChildren ? row.children !== null : this.rules.parents.has(row.scope.table);
  }

  /** Has the row's children visited before the next event. */
  passDown(row: Row, effect: Effect): void {
    if (this.mayHaveChildren(row)) this.passDownFrom(row.id, effect);
  }

  passDownFrom(rowId: number, effect: Effect): void {
    this.#waves.set(effect, (this.#waves.get(effect) ?? new Set<number>()).add(rowId));
  }

  /** Has held events tried again once the present one is done, as what it showed may release them. */
  replayLater(reason: QuarantineReason): void {
    const { agenda } = this.memory.progress;
    if (agenda.some((task) => task.kind === "replay" && task.after === 0 && task.reasons?.includes(reason))) return;
    agenda.push({ kind: "replay", reasons: [reason], after: 0 }, this.settleAfterwards());
  }

  /** The task that ends a replay or a discard. */
  settleAfterwards(): Task {
    return { kind: "cause", cause: this.memory.cause(UNSETTLED).id, after: 0 };
  }

  /** Puts those visits at the head of the agenda. Deletes and restores go first, so that no deleted row is sent. */
  scheduleVisits(): void {
    if (this.#waves.size === 0) return;
    const waves = [...this.#waves].sort(([a], [b]) => Number(b.kind === "settle") - Number(a.kind === "settle"));
    for (const [effect, ids] of waves) {
      const parents = [...ids].sort((a, b) => a - b);
      this.memory.progress.agenda.unshift({ kind: "children", effect, parents, after: null });
    }
    this.#waves.clear();
  }
}

export const SETTLE: Effect = { kind: "settle" };
export const RESTORE: Effect = { kind: "restore" };
export const FORGET: Effect = { kind: "forget" };
