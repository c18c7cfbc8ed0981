import { groupBy } from "../base/group-by.js";
import { resetScopes } from "../state/catalog.js";
import { addPolicyChores } from "../state/chores.js";
import { markDeletedVersions } from "../state/held.js";
import { addIntent } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { resetRows } from "../state/rows.js";
import { addSnapshotRequest } from "../state/snapshot-requests.js";
import { addSource, saveSetup } from "../state/sources.js";
import type { Sql, State } from "../state/sql.js";

import { checkSetup, type RoutingConfig, type SetupChange } from "./setup-changes.js";

// Makes a configuration's rules the ones in force.

/** Records the configuration at the start of a run. */
export async function applySetup(state: State, config: RoutingConfig): Promise<void> {
  if ((await checkSetup(state, config)).length === 0) return;
  await state.transaction(async (sql) => {
    await interruptRouters(sql);
    await saveChanges(sql, await checkSetup(sql, config), false);
  });
}

/** Has the routers follow the new rules, and replay what those may release. Call it after `interruptRouters`. */
export async function saveChanges(sql: Sql, changes: readonly SetupChange[], purges: boolean): Promise<void> {
  for (const { name, source, setup, tables, differences, reset, otherHome } of changes) {
    if (source === undefined) {
      await addSource(sql, name, JSON.stringify(setup));
      continue;
    }
    if (reset.length > 0) {
      // A reset forgets the deletes, so a replay of the versions from before them would bring those rows back.
      if ((await markDeletedVersions(sql, reset)) > 0) await addIntent(sql, source.id, { kind: "discard" });
      await resetRows(sql, reset);
    }
    if (otherHome.length > 0) await resetScopes(sql, otherHome);
    await saveSetup(sql, source.id, JSON.stringify(setup));
    // If such a table is back by the next run, a source that reads its database would not know that its rows have gone.
    if (tables.removed.length > 0) await addSnapshotRequest(sql, source.id, tables.removed);
    if (Object.values(tables).some((names) => names.length > 0))
      await addIntent(sql, source.id, { kind: "change_rules", ...tables, purges });
    for (const { name: table, history } of setup.tables) {
      const starts = history && differences.some((one) => one.table === table && one.part === "history");
      if (starts) await addIntent(sql, source.id, { kind: "start_history", table });
    }
    await addIntent(sql, source.id, { kind: "replay" });
  }
  const byTable = groupBy(
    changes.flatMap(({ delivery }) => delivery),
    ({ table }) => table,
  );
  const delivery = [...byTable.values()].flatMap((all) => {
    const [changed, endsHistory] = [
      [...new Set(all.flatMap((one) => one.changed))],
      all.some((one) => one.endsHistory),
    ];
    return all.slice(0, 1).map((first) => ({ ...first, changed, endsHistory }));
  });
  const lastOrder = Math.max(0, ...changes.map(({ source }) => source?.progress.lastOrder ?? 0));
  if (delivery.length > 0) await addPolicyChores(sql, delivery, purges ? lastOrder : undefined);
}
