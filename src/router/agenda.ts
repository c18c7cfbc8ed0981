import { IGNORED } from "../decode/decode.js";
import { pointersOf } from "../decode/place.js";
import type { RowRef } from "../model/link.js";
import { EVERYONE } from "../model/link.js";
import type { AudienceTask, ChildrenTask, Reconfirm, RowsTask, ScopeScan, Task } from "../model/task.js";
import {
  beginStep,
  endStep,
  giveToListener,
  listenerEvidence,
  stepFor,
  takeFromListener,
} from "../ownership/audience.js";
import { visitChild } from "../ownership/children.js";
import type { HeldEvent } from "../ownership/held-event.js";
import { partClaims } from "../ownership/lives.js";
import { reconfirm, resend } from "../ownership/resend.js";
import type { Row } from "../ownership/row.js";
import { jointOwnersOf, settle } from "../ownership/settle.js";
import { truncateRow } from "../ownership/truncate.js";
import type { Window } from "../ownership/window.js";
import { isErasedStore } from "../ownership/window.js";
import { readFailedRows } from "../state/failed-rows.js";
import type { Fetcher } from "../state/fetcher.js";
import { type HeldFilter, readHeld } from "../state/held.js";
import type { RowRecord } from "../state/row-record.js";
import { childrenAfter, childrenOf, claimantsOf, rowsOfCause, rowsOfScope, rowsOwnedBy } from "../state/rows.js";
import type { Sql } from "../state/sql.js";
import { discardErased, discardEvent, retryRow } from "./discard.js";
import { clearReplaced } from "./drift.js";
import { changesKey, fetchFor, storesOfHeld } from "./feed.js";
import { decodeHeld, replayEvent } from "./intake.js";
import { forgetRow, relink, reread, resettle } from "./relink.js";
import { sweepRow } from "./snapshots.js";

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
    this.#tasks = window.catalog.progress.agenda;
  }

  /** Does the tasks that need nothing from the state, as most do. Tells whether any are left. */
  doInMemory(): boolean {
    const { visits, rows, outbox } = this.window;
    for (;;) {
      visits.schedule();
      const [task] = this.#tasks;
      if (task === undefined) return false;
      if (outbox.isFull) return true;
      if (task.kind === "rows" && task.rows.every(([id]) => rows.get(id))) {
        if (!this.#settleRows(task, task.rows.length)) this.#tasks.shift();
      } else if (task.kind === "children" && this.#isAllInWindow(task)) {
        if (this.#visitChildrenInWindow(task)) this.#tasks.shift();
      } else return true;
    }
  }

  #isAllInWindow({ after, parents, visit }: ChildrenTask): boolean {
    const { rows } = this.window;
    if (after !== null || (visit.kind === "part_lives" && !rows.get(visit.former))) return false;
    return parents.every((id) => rows.get(id)?.hasAllChildren);
  }

  /** Does one page of the first task. False if the window must be committed first, as it is full or the task reads the state. */
  async doPage(): Promise<boolean> {
    const [task] = this.#tasks;
    if (task === undefined) return true;
    const { changes, outbox, visits } = this.window;
    const scans = task.kind !== "children" && task.kind !== "rows";
    if (outbox.isFull || (scans && changes.hasUncommittedLinks) || (task.kind === "discard" && changes.rows.length > 0))
      return false;
    // The page may put other tasks ahead of this one.
    if (!(await this.#page(task))) this.#tasks.splice(this.#tasks.indexOf(task), 1);
    visits.schedule();
    return true;
  }

  /** Each gives false when its task is done. */
  #page(task: Task): Promise<boolean> {
    switch (task.kind) {
      case "children":
        return this.#children(task);
      case "rows":
        return this.#rows(task);
      case "claimants":
        return this.#claimants(task);
      case "audience":
        return this.#audience(task);
      case "relink":
        return this.#relink(task);
      case "resettle":
        return this.#scan(task, (window, row) => resettle(window, row, task.purges));
      case "forget":
        return this.#scan(task, forgetRow);
      case "reconfirm":
        return this.#reconfirm(task);
      case "truncate":
        return this.#scan(task, truncateRow);
      case "settle":
        return this.#scan(task, settle);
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

  /** False if the window filled up first. It is then committed, and the task finds the same children in the state. */
  #visitChildrenInWindow(task: ChildrenTask): boolean {
    const { window } = this;
    task.after = 0;
    for (const id of task.parents) {
      const parent = window.rows.get(id);
      for (const child of parent?.children ?? []) {
        if (window.outbox.isFull) return false;
        if (child.parent === parent) visitChild(window, child, task.visit);
      }
    }
    return true;
  }

  async #children(task: ChildrenTask): Promise<boolean> {
    const { after, parents, visit } = task;
    if (visit.kind === "part_lives") await this.fetcher.byId([visit.former]);
    if (after === null && !this.#visitChildrenInWindow(task)) return true;
    const [first = 0] = parents;
    const asked = after ? [first] : parents.slice(0, this.pageSize);
    const records = await (after
      ? childrenAfter(this.sql, first, after, this.pageSize)
      : childrenOf(this.sql, asked, this.pageSize));
    const askedIds = new Set(asked);
    const last = await this.#visit(records, (window, row) => {
      if (askedIds.has(row.parent?.id ?? 0)) visitChild(window, row, visit);
    });
    const cut = last !== undefined && (last !== records.at(-1) || records.length === this.pageSize);
    task.parents = parents.slice(cut ? parents.indexOf(last.parentId ?? 0) : asked.length);
    task.after = cut ? last.id : 0;
    return task.parents.length > 0;
  }

  async #rows(task: RowsTask): Promise<boolean> {
    return this.#settleRows(task, await this.fetcher.byId(task.rows.slice(0, this.pageSize).map(([id]) => id)));
  }

  #settleRows(task: RowsTask, count: number): boolean {
    const { window } = this;
    const done = this.#each(task.rows.slice(0, count), ([id, stores, position]) => {
      const row = window.rows.get(id);
      if (row === undefined) return;
      settle(window, row, stores ?? undefined, position);
      if (stores !== null) window.visits.children(row, { kind: "settle", stores });
    });
    task.rows.splice(0, done);
    return task.rows.length > 0;
  }

  async #claimants(task: Of<"claimants">): Promise<boolean> {
    const { rows } = this.window;
    for (const id of [task.target, task.other ?? task.target]) await this.fetcher.byId([id]);
    const target = rows.get(task.target);
    if (target === undefined) return false;
    const records = await claimantsOf(this.sql, task.target, task.after, this.pageSize);
    const last = await this.#visit(records, (window, row) => partClaims(window, row, target, rows.get(task.other)));
    if (last !== undefined) task.after = last.id;
    return last !== undefined;
  }

  async #audience(task: AudienceTask): Promise<boolean> {
    const { window } = this;
    const { catalog } = window;
    const account = catalog.account(task.account);
    const tenant = task.tenants.at(-1) ?? "";
    const step = task.scan?.step ?? stepFor(window, account, tenant);
    if (step !== undefined && task.scan === undefined) {
      beginStep(window, account, tenant, step);
      task.scan = { step, scopes: catalog.scopesOf(account.name).map(({ id }) => id), after: 0 };
    }
    // A tenant whose mappings are switched off halfway gets no more. A later change of them schedules it again.
    const evidence = step === "leave" ? undefined : listenerEvidence(window, account, tenant);
    const { scan } = task;
    if (scan !== undefined && (evidence !== undefined || scan.step === "leave")) {
      const more = await this.#pageOfStore(scan, catalog.findNameId(EVERYONE) ?? -1, (_, row) => {
        if (evidence === undefined) takeFromListener(window, row, tenant);
        else giveToListener(window, row, evidence, jointOwnersOf(window, row), scan.step === "join");
      });
      if (more) return true;
      endStep(window, account, tenant, scan.step);
    }
    task.scan = undefined;
    task.tenants.pop();
    return task.tenants.length > 0;
  }

  /** Does the leading items, until the window is full, and gives how many. That is at least one. */
  #each<T>(items: readonly T[], work: (item: T) => void): number {
    let done = 0;
    for (const item of items) {
      work(item);
      done++;
      if (this.window.outbox.isFull) break;
    }
    return done;
  }

  /** Visits a page, and gives the last record visited. */
  async #visit(
    records: readonly RowRecord[],
    visit: (window: Window, row: Row) => void,
  ): Promise<RowRecord | undefined> {
    return records[this.#each(await this.fetcher.page(records), (row) => visit(this.window, row)) - 1];
  }

  async #scan(task: ScopeScan, visit: (window: Window, row: Row) => void): Promise<boolean> {
    const last = await this.#visit(await rowsOfScope(this.sql, task.scope, task.after, this.pageSize), visit);
    if (last !== undefined) task.after = [last.storeId, last.id];
    return last !== undefined;
  }

  async #relink(task: Of<"relink">): Promise<boolean> {
    const { window, fetcher } = this;
    const records = await rowsOfScope(this.sql, task.scope, task.after, this.pageSize);
    const rows = await fetcher.page(records);
    const reads = rows.map((row) => (task.reads === "nothing" ? undefined : reread(window, row)));
    const account = window.catalog.scopes.get(task.scope)?.account.name ?? "";
    const count = await this.#fetchNamed(
      reads.map((read) => (read ? pointersOf(read.place) : []).map((one) => ({ account, ...one }))),
    );
    for (const [at, row] of rows.slice(0, count).entries()) relink(window, row, reads[at], task.reads === "links");
    const last = records[count - 1];
    if (last !== undefined) task.after = [last.storeId, last.id];
    return last !== undefined;
  }

  #store(task: Of<"store">): Promise<boolean> {
    const { resendTo } = task;
    const store = this.window.catalog.texts.get(task.store) ?? "";
    return this.#pageOfStore(task, task.store, (window, row) =>
      resendTo ? resend(window, row, resendTo, store) : settle(window, row, [store]),
    );
  }

  /** Visits the rows that a store owns, one table after another. */
  async #pageOfStore(
    cursor: { readonly scopes: number[]; after: number },
    store: number,
    visit: (window: Window, row: Row) => void,
  ): Promise<boolean> {
    const last = await this.#visit(
      await rowsOwnedBy(this.sql, cursor.scopes[0] ?? 0, store, cursor.after, this.pageSize),
      visit,
    );
    cursor.after = last === undefined ? 0 : last.id;
    if (last === undefined) cursor.scopes.shift();
    return cursor.scopes.length > 0;
  }

  async #cause(task: Of<"cause">): Promise<boolean> {
    const settlesMarked = this.window.catalog.causes.get(task.cause)?.reason === "unsettled";
    const records = await rowsOfCause(this.sql, task.cause, task.after, this.pageSize);
    const last = await this.#visit(records, settlesMarked ? retryRow : settle);
    if (last !== undefined) task.after = last.id;
    return last !== undefined;
  }

  /** The next held events, with their rows in the window. */
  async #heldPage(filter: HeldFilter, after: number): Promise<HeldEvent[]> {
    const events = await readHeld(
      this.sql,
      { ...filter, sourceId: this.window.catalog.sourceId },
      after,
      this.pageSize,
    );
    return events.slice(0, await this.fetcher.byId(events.map(({ rowId }) => rowId ?? 0)));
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
    const held = await this.#heldPage({ parked: false, unfolded: true }, task.after);
    for (const [event, store] of await storesOfHeld(this.fetcher, this.window, held)) {
      // Its table has been configured since, so a replay follows. That erases it too, and keeps the row's events in order.
      const isReplayed = event.why.reason === "unknown_table" && this.window.rules.tables.has(event.table ?? "");
      if (isErasedStore(this.window, event.account, store) && !isReplayed) discardErased(this.window, event, store);
      task.after = event.id;
    }
    return held.length > 0;
  }

  async #replay(task: Of<"replay">): Promise<boolean> {
    const { window } = this;
    const held = await this.#heldPage(
      task.reasons ? { parked: false, unfolded: true, reasons: task.reasons } : { unfolded: true },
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
    const { window } = this;
    const failed = await readFailedRows(this.sql, task.tenant, task.after, this.pageSize);
    const names = failed.map((one) => (one.source === window.catalog.source ? [one] : []));
    const done = await this.#visitNamed(names, (row) => resend(window, row, task.tenant));
    task.after = failed[done - 1]?.row_digest ?? task.after;
    return failed.length > 0;
  }

  async #reconfirm({ rows, tenant }: Reconfirm): Promise<boolean> {
    const names = rows.slice(0, this.pageSize).map(([account, table, key]) => [{ account, table, key }]);
    rows.splice(0, await this.#visitNamed(names, (row) => reconfirm(this.window, row, tenant)));
    return rows.length > 0;
  }

  /** Fetches the rows that the leading groups name, and gives for how many groups. */
  #fetchNamed(groups: readonly (readonly Named[])[]): Promise<number> {
    const { catalog } = this.window;
    return this.fetcher.leading(groups.length, (size) =>
      this.fetcher.byKey((want) => {
        for (const { account, table, key } of groups.slice(0, size).flat())
          want(catalog.findScope(account, table), key);
      }),
    );
  }

  async #visitNamed(groups: readonly (readonly Named[])[], visit: (row: Row) => void): Promise<number> {
    const { catalog, rows } = this.window;
    return this.#each(groups.slice(0, await this.#fetchNamed(groups)), (group) => {
      for (const { account, table, key } of group) {
        const scope = catalog.findScope(account, table);
        const row = scope && rows.find(scope, key);
        if (row !== undefined) visit(row);
      }
    });
  }
}

interface Named extends RowRef {
  readonly account: string;
}
