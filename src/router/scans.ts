import { pointersOf } from "../decode/place.js";
import { EVERYONE } from "../model/link.js";
import type { AudienceTask, Reconfirm, ScopeScan, TaskOf } from "../model/task.js";
import {
  beginStep,
  endStep,
  giveToListener,
  listenerEvidence,
  stepFor,
  takeFromListener,
} from "../ownership/audience.js";
import { partClaims } from "../ownership/lives.js";
import { reconfirm, resend } from "../ownership/resend.js";
import type { Row } from "../ownership/row.js";
import { jointOwnersOf, settle } from "../ownership/settle.js";
import type { Window } from "../ownership/window.js";
import { readFailedRows } from "../state/failed-rows.js";
import type { Standing } from "../state/row-record.js";
import { claimantsOf, rowsOfCause, rowsOfScope, rowsOwnedBy } from "../state/rows.js";
import { retryRow } from "./discard.js";

import type { Pager } from "./pager.js";
import { relink, reread } from "./relink.js";

// The tasks that go through stored rows. Each function does one page, and gives false when its task is done.

export async function scanTable(
  pager: Pager,
  task: ScopeScan,
  visit: (window: Window, row: Row) => void,
  standings?: readonly Standing[],
): Promise<boolean> {
  const last = await pager.visit(
    await rowsOfScope(pager.sql, task.scope, task.after, pager.pageSize, standings),
    visit,
  );
  if (last !== undefined) task.after = [last.storeId, last.id];
  return last !== undefined;
}

export async function relinkPage(pager: Pager, task: TaskOf<"relink">): Promise<boolean> {
  const { window, fetcher } = pager;
  const records = await rowsOfScope(pager.sql, task.scope, task.after, pager.pageSize);
  const rows = await fetcher.page(records);
  const reads = rows.map((row) => (task.reads === "nothing" ? undefined : reread(window, row)));
  const account = window.catalog.scopes.get(task.scope)?.account.name ?? "";
  const count = await pager.fetchNamed(
    reads.map((read) => (read ? pointersOf(read.place) : []).map((one) => ({ account, ...one }))),
  );
  for (const [at, row] of rows.slice(0, count).entries()) relink(window, row, reads[at], task.reads === "links");
  const last = records[count - 1];
  if (last !== undefined) task.after = [last.storeId, last.id];
  return last !== undefined;
}

export function storePage(pager: Pager, task: TaskOf<"store">): Promise<boolean> {
  const { resendTo } = task;
  const store = pager.window.catalog.texts.get(task.store) ?? "";
  return visitRowsOfStore(pager, task, task.store, (window, row) =>
    resendTo ? resend(window, row, resendTo, store) : settle(window, row, [store]),
  );
}

export async function audiencePage(pager: Pager, task: AudienceTask): Promise<boolean> {
  const { window } = pager;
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
    const more = await visitRowsOfStore(pager, scan, catalog.findNameId(EVERYONE) ?? -1, (_, row) => {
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

/** Visits the rows that a store owns, one table after another. */
async function visitRowsOfStore(
  pager: Pager,
  cursor: { readonly scopes: number[]; after: number },
  store: number,
  visit: (window: Window, row: Row) => void,
): Promise<boolean> {
  const last = await pager.visit(
    await rowsOwnedBy(pager.sql, cursor.scopes[0] ?? 0, store, cursor.after, pager.pageSize),
    visit,
  );
  cursor.after = last === undefined ? 0 : last.id;
  if (last === undefined) cursor.scopes.shift();
  return cursor.scopes.length > 0;
}

export async function causePage(pager: Pager, task: TaskOf<"cause">): Promise<boolean> {
  const settlesMarked = pager.window.catalog.causes.get(task.cause)?.reason === "unsettled";
  const records = await rowsOfCause(pager.sql, task.cause, task.after, pager.pageSize);
  const last = await pager.visit(records, settlesMarked ? retryRow : settle);
  if (last !== undefined) task.after = last.id;
  return last !== undefined;
}

export async function claimantsPage(pager: Pager, task: TaskOf<"claimants">): Promise<boolean> {
  const { rows } = pager.window;
  for (const id of [task.target, task.other ?? task.target]) await pager.fetcher.byId([id]);
  const target = rows.get(task.target);
  if (target === undefined) return false;
  const records = await claimantsOf(pager.sql, task.target, task.after, pager.pageSize);
  const last = await pager.visit(records, (window, row) => partClaims(window, row, target, rows.get(task.other)));
  if (last !== undefined) task.after = last.id;
  return last !== undefined;
}

export async function resendFailedPage(pager: Pager, task: TaskOf<"resend_failed">): Promise<boolean> {
  const { window } = pager;
  const failed = await readFailedRows(pager.sql, task.tenant, task.after, pager.pageSize);
  const names = failed.map((one) => (one.source === window.catalog.source ? [one] : []));
  const done = await pager.visitNamed(names, (row) => resend(window, row, task.tenant));
  task.after = failed[done - 1]?.row_digest ?? task.after;
  return failed.length > 0;
}

export async function reconfirmPage(pager: Pager, { rows, tenant, restates }: Reconfirm): Promise<boolean> {
  const names = rows.slice(0, pager.pageSize).map(([account, table, key]) => [{ account, table, key }]);
  const visit = (row: Row): void =>
    restates === "after"
      ? resend(pager.window, row, tenant)
      : reconfirm(pager.window, row, tenant, { replacesLine: !restates });
  rows.splice(0, await pager.visitNamed(names, visit));
  return rows.length > 0;
}
