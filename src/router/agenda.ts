import type { ChildrenTask, RowsTask, Task } from "../model/task.js";
import { visitChild } from "../ownership/children.js";
import { resendToAll } from "../ownership/resend.js";
import { settle } from "../ownership/settle.js";
import { truncateRow } from "../ownership/truncate.js";
import { STANDING } from "../state/row-record.js";
import { childrenAfter, childrenOf } from "../state/rows.js";
import { clearReplaced } from "./drift.js";
import { discardPage, erasePage, replayPage } from "./held-tasks.js";
import type { Pager } from "./pager.js";
import { isReleasableInMemory, releasePage, releaseRows } from "./release.js";
import { forgetRow, resettle } from "./relink.js";
import { eraseHeldPage, eraseRowsPage } from "./row-erasure.js";
import {
  audiencePage,
  causePage,
  claimantsPage,
  reconfirmPage,
  relinkPage,
  resendFailedPage,
  scanTable,
  storePage,
} from "./scans.js";
import { sweepRow } from "./snapshots.js";

/** Works through a source's tasks, a page at a time, within one window. */
export class Agenda {
  readonly #tasks: Task[];
  /** Saves going through thousands of tasks after each event. */
  #judged: { readonly first: Task; readonly count: number; readonly holdsUpInput: boolean } | undefined;

  constructor(private readonly pager: Pager) {
    this.#tasks = pager.window.catalog.progress.agenda;
  }

  /**
   * Whether the next event must wait. It need not for a pass over a store's rows, after a change of mapping or for a rebuild. An
   * event places its own rows by the mappings in force, so the pass finds nothing left to do for those.
   */
  get holdsUpInput(): boolean {
    const first = this.#tasks[0];
    if (first === undefined) return false;
    const count = this.#tasks.length;
    if (this.#judged?.first !== first || this.#judged.count !== count)
      this.#judged = { first, count, holdsUpInput: this.#tasks.some(({ kind }) => kind !== "store") };
    return this.#judged.holdsUpInput;
  }

  /** Does the tasks that need nothing from the state, as most do. Tells whether any are left. */
  doInMemory(): boolean {
    const { visits, rows, outbox } = this.pager.window;
    for (;;) {
      visits.schedule();
      const task = this.#tasks[0];
      if (task === undefined) return false;
      if (outbox.isFull) return true;
      if (task.kind === "rows" && task.rows.every(([id]) => rows.get(id))) {
        if (!this.#settleRows(task, task.rows.length)) this.#tasks.shift();
      } else if (task.kind === "children" && this.#isAllInWindow(task)) {
        if (this.#visitChildrenInWindow(task)) this.#tasks.shift();
      } else if (task.kind === "release" && isReleasableInMemory(this.pager.window, task)) {
        if (!releaseRows(this.pager.window, task, task.rows.length)) this.#tasks.shift();
      } else return true;
    }
  }

  #isAllInWindow({ after, parents, visit }: ChildrenTask): boolean {
    const { rows } = this.pager.window;
    if (after !== null || (visit.kind === "part_lives" && !rows.get(visit.former))) return false;
    return parents.every((id) => rows.get(id)?.hasAllChildren);
  }

  /** Does one page of the first task. False if the window must be committed first, as it is full or the task reads the state. */
  async doPage(): Promise<boolean> {
    const [task] = this.#tasks;
    if (task === undefined) return true;
    const { changes, outbox, visits } = this.pager.window;
    const scans = task.kind !== "children" && task.kind !== "rows" && task.kind !== "release";
    // These end stored events one by one, so they must not read any that this window has ended already.
    const endsHeld = task.kind === "discard" || task.kind === "erase_held";
    if (outbox.isFull || (scans && changes.hasUncommittedLinks) || (endsHeld && changes.rows.length > 0)) return false;
    // The page may put other tasks ahead of this one.
    if (!(await this.#page(task))) this.#tasks.splice(this.#tasks.indexOf(task), 1);
    visits.schedule();
    return true;
  }

  /** Each gives false when its task is done. */
  #page(task: Task): Promise<boolean> {
    const { pager } = this;
    switch (task.kind) {
      case "children":
        return this.#children(task);
      case "rows":
        return this.#rows(task);
      case "claimants":
        return claimantsPage(pager, task);
      case "audience":
        return audiencePage(pager, task);
      case "relink":
        return relinkPage(pager, task);
      case "resettle":
        return scanTable(pager, task, (window, row) => resettle(window, row, task.purgesThrough));
      case "forget":
        return scanTable(pager, task, forgetRow);
      case "reconfirm":
        return reconfirmPage(pager, task);
      case "release":
        return releasePage(pager, task);
      case "erase_rows":
        return eraseRowsPage(pager, task);
      case "erase_held":
        return eraseHeldPage(pager, task);
      case "truncate":
        return scanTable(pager, task, truncateRow, [STANDING.live, STANDING.notLive]);
      case "settle":
        return scanTable(pager, task, settle);
      case "start_history":
        return scanTable(pager, task, resendToAll);
      case "sweep":
        return scanTable(pager, task, (window, row) => sweepRow(window, row, task.start));
      case "clear_replaced":
        return scanTable(pager, task, clearReplaced);
      case "store":
        return storePage(pager, task);
      case "cause":
        return causePage(pager, task);
      case "replay":
        return replayPage(pager, task, () => this.doInMemory() && this.#tasks[0] !== task);
      case "discard":
        return discardPage(pager, task);
      case "erase":
        return erasePage(pager, task);
      case "resend_failed":
        return resendFailedPage(pager, task);
    }
  }

  /** False if the window filled up first. It is then committed, and the task finds the same children in the state. */
  #visitChildrenInWindow(task: ChildrenTask): boolean {
    const { window } = this.pager;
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
    if (visit.kind === "part_lives") await this.pager.fetcher.byId([visit.former]);
    if (after === null && !this.#visitChildrenInWindow(task)) return true;
    const [first = 0] = parents;
    const asked = after ? [first] : parents.slice(0, this.pager.pageSize);
    const records = await (after
      ? childrenAfter(this.pager.sql, first, after, this.pager.pageSize)
      : childrenOf(this.pager.sql, asked, this.pager.pageSize));
    const askedIds = new Set(asked);
    const last = await this.pager.visit(records, (window, row) => {
      if (askedIds.has(row.parent?.id ?? 0)) visitChild(window, row, visit);
    });
    const cut = last !== undefined && (last !== records.at(-1) || records.length === this.pager.pageSize);
    task.parents = parents.slice(cut ? parents.indexOf(last.parentId ?? 0) : asked.length);
    task.after = cut ? last.id : 0;
    return task.parents.length > 0;
  }

  async #rows(task: RowsTask): Promise<boolean> {
    return this.#settleRows(
      task,
      await this.pager.fetcher.byId(task.rows.slice(0, this.pager.pageSize).map(([id]) => id)),
    );
  }

  #settleRows(task: RowsTask, count: number): boolean {
    const { window } = this.pager;
    const done = this.pager.each(task.rows.slice(0, count), ([id, stores, position]) => {
      const row = window.rows.get(id);
      if (row === undefined) return;
      settle(window, row, stores ?? undefined, position);
      if (stores !== null) window.visits.children(row, { kind: "settle", stores });
    });
    task.rows.splice(0, done);
    return task.rows.length > 0;
  }
}
