import { IGNORED } from "../decode/decode.js";
import type { HeldEvent } from "../ownership/held-event.js";
import type { Row } from "../ownership/row.js";
import { resend, settle } from "../ownership/settle.js";
import type { ChildrenTask, ScopeScan, Task } from "../ownership/task.js";
import type { Window } from "../ownership/window.js";
import { readFailedRows } from "../state/failed-rows.js";
import { type HeldFilter, readHeld } from "../state/held.js";
import {
  childrenAfter,
  childrenOf,
  parentIdOf,
  type RowRecord,
  rowsById,
  rowsOfCause,
  rowsOfScope,
  rowsOfStore,
  storeIdOf,
} from "../state/rows.js";
import type { Sql } from "../state/sql.js";
import { clearReplaced } from "./drift.js";
import { isErasedStore } from "./erased.js";
import { changesKey, fetchFor, storesOfHeld } from "./feed.js";
import type { Fetcher } from "./fetch.js";
import { decodeHeld, replayEvent } from "./intake.js";
import { sweepRow } from "./snapshots.js";
import { discardErased, discardEvent, retryRow, truncateRow, visitChild } from "./visit.js";

type Of<Kind> = Extract<Task, { kind: Kind }>;

/** Works through a source's tasks, a page at a time, within one window. */
export class Agenda {
  readonly #tasks: Task[];

  constructor(
    private readonly sql: Sql,
    private readonly window: Window,
    private readonly fetcher: Fetcher,
    private readonly pageSize: number,
  ) {
    this.#tasks = window.memory.progress.agenda;
  }

  /** Does the tasks that need nothing from the state, as most do. Tells whether any are left. */
  doInMemory(): boolean {
    for (;;) {
      this.window.scheduleVisits();
      const [task] = this.#tasks;
      if (task === undefined) return false;
      if (task.kind !== "children" || task.after !== null) return true;
      if (!task.parents.every((id) => this.window.rows.get(id)?.hasAllChildren)) return true;
      this.#tasks.shift();
      this.#visitChildrenInWindow(task);
    }
  }

  /** Does one page of the first task. False if the window must be committed first, as the task reads the state. */
  async doPage(): Promise<boolean> {
    const [task] = this.#tasks;
    if (task === undefined) return true;
    const { hidesFromScans, changedRows } = this.window;
    if (task.kind !== "children" && (hidesFromScans || (task.kind === "discard" && changedRows.length > 0)))
      return false;
    // The page may put other tasks ahead of this one.
    if (!(await this.#page(task))) this.#tasks.splice(this.#tasks.indexOf(task), 1);
    this.window.scheduleVisits();
    return true;
  }

  /** Each gives false when its task is done. */
  #page(task: Task): Promise<boolean> {
    switch (task.kind) {
      case "children":
        return this.#children(task);
      case "truncate":
        return this.#scan(task, truncateRow);
      case "sweep":
        return this.#scan(task, (window, row) => sweepRow(window, row, task.start));
      case "clear_replaced":
        return this.#scan(task, clearReplaced);
      case "store":
        return this.#store(task);
      case "cause":
        return this.#cause(task);
      case "replay":
        return this.#replay(task);
      case "discard":
        return this.#discard(task);
      case "erase":
        return this.#erase(task);
      case "resend_failed":
        return this.#resendFailed(task);
    }
  }

  #visitChildrenInWindow({ parents, effect }: ChildrenTask): void {
    for (const id of parents) {
      const parent = this.window.rows.get(id);
      for (const child of parent?.children ?? []) if (child.parent === parent) visitChild(this.window, child, effect);
    }
  }

  async #children(task: ChildrenTask): Promise<boolean> {
    if (task.after === null) this.#visitChildrenInWindow(task);
    const { after, parents } = task;
    const [first = 0] = parents;
    const asked = after ? [first] : parents.slice(0, this.pageSize);
    const records = await (after
      ? childrenAfter(this.sql, first, after, this.pageSize)
      : childrenOf(this.sql, asked, this.pageSize));
    const rows = await this.fetcher.page(records);
    const askedIds = new Set(asked);
    for (const row of rows) if (askedIds.has(row.parent?.id ?? 0)) visitChild(this.window, row, task.effect);

    const last = records[rows.length - 1];
    const cut = last !== undefined && (rows.length < records.length || records.length === this.pageSize);
    task.parents = parents.slice(cut ? parents.indexOf(parentIdOf(last) ?? 0) : asked.length);
    task.after = cut ? (rows.at(-1)?.id ?? 0) : 0;
    return task.parents.length > 0;
  }

  /** Visits a page, and gives the last record visited. */
  async #visit(
    records: readonly RowRecord[],
    visit: (window: Window, row: Row) => void,
  ): Promise<RowRecord | undefined> {
    const rows = await this.fetcher.page(records);
    for (const row of rows) visit(this.window, row);
    return records[rows.length - 1];
  }

  async #scan(task: ScopeScan, visit: (window: Window, row: Row) => void): Promise<boolean> {
    const last = await this.#visit(await rowsOfScope(this.sql, task.scope, task.after, this.pageSize), visit);
    if (last !== undefined) task.after = [storeIdOf(last), last[0]];
    return last !== undefined;
  }

  async #store(task: Of<"store">): Promise<boolean> {
    const { scopes, store, after, resendTo } = task;
    const records = await rowsOfStore(this.sql, scopes[0] ?? 0, store, after, this.pageSize);
    const last = await this.#visit(records, resendTo ? (window, row): void => resend(window, row, resendTo) : settle);
    task.after = last?.[0] ?? 0;
    if (last === undefined) scopes.shift();
    return scopes.length > 0;
  }

  async #cause(task: Of<"cause">): Promise<boolean> {
    const settlesMarked = this.window.memory.causes.get(task.cause)?.reason === "unsettled";
    const records = await rowsOfCause(this.sql, task.cause, task.after, this.pageSize);
    const last = await this.#visit(records, settlesMarked ? retryRow : settle);
    if (last !== undefined) task.after = last[0];
    return last !== undefined;
  }

  /** The next held events, with their rows in the window. */
  async #heldPage(filter: HeldFilter, after: number): Promise<HeldEvent[]> {
    const events = await readHeld(this.sql, { ...filter, sourceId: this.window.memory.sourceId }, after, this.pageSize);
    const rowsOf = (count: number): Promise<RowRecord[]> =>
      rowsById(
        this.sql,
        events.slice(0, count).flatMap(({ rowId }) => rowId ?? []),
      );
    return events.slice(0, await this.fetcher.leading(events.length, rowsOf));
  }

  async #discard(task: Of<"discard">): Promise<boolean> {
    const { window } = this;
    const held = await this.#heldPage({ discarding: true }, task.after);
    // An invalid key change also concerns the row under its old key.
    const invalid = held.map((one) => (one.why.reason === "invalid_message" ? decodeHeld(window, one) : IGNORED));
    for (const event of held.slice(0, await fetchFor(this.fetcher, window, invalid))) {
      discardEvent(window, event);
      task.after = event.id;
    }
    return held.length > 0;
  }

  async #erase(task: Of<"erase">): Promise<boolean> {
    const held = await this.#heldPage({ parked: false, loose: true }, task.after);
    for (const [event, store] of await storesOfHeld(this.fetcher, this.window, held)) {
      if (isErasedStore(this.window, event.account, store)) discardErased(this.window, event, store);
      task.after = event.id;
    }
    return held.length > 0;
  }

  async #replay(task: Of<"replay">): Promise<boolean> {
    const { window } = this;
    const held = await this.#heldPage(
      task.reasons ? { parked: false, loose: true, reasons: task.reasons } : { loose: true },
      task.after,
    );
    const events = held.map((one) => decodeHeld(window, one));
    const count = await fetchFor(this.fetcher, window, events);
    for (const [at, event] of held.slice(0, count).entries()) {
      replayEvent(window, event, events[at] ?? IGNORED, changesKey(events, at));
      task.after = event.id;
      // A truncate or a cascade comes before the next event.
      if (this.doInMemory() && this.#tasks[0] !== task) break;
    }
    return held.length > 0;
  }

  async #resendFailed(task: Of<"resend_failed">): Promise<boolean> {
    const { memory } = this.window;
    const failed = await readFailedRows(this.sql, task.tenant, task.after, this.pageSize);
    const wanted = failed.map(({ source, account, table, key }) => {
      const scope = source === memory.source ? memory.findScope(account, table) : undefined;
      return scope ? [{ scope, key }] : [];
    });
    const count = await this.fetcher.leading(failed.length, (size) =>
      this.fetcher.byKey((want) => {
        for (const { scope, key } of wanted.slice(0, size).flat()) want(scope, key);
      }),
    );
    for (const { scope, key } of wanted.slice(0, count).flat()) {
      const row = this.window.find(scope, key);
      if (row !== undefined) resend(this.window, row, task.tenant);
    }
    task.after = failed[count - 1]?.row_digest ?? task.after;
    return failed.length > 0;
  }
}
