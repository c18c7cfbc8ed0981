import type { Window } from "../ownership/window.js";
import { addBatches } from "../state/batches.js";
import { writeHeld } from "../state/held.js";
import { removeFromInbox } from "../state/inbox.js";
import { finishIntents } from "../state/intents.js";
import { writeMemory } from "../state/memory.js";
import { writeRows } from "../state/rows.js";
import { raiseTurn, saveProgress } from "../state/sources.js";
import type { State } from "../state/sql.js";

/**
 * The one durable step of a window: rows, held events, batches, counts and cursor
 * together. Only then is any message acknowledged. False, with nothing written, if the turn has moved.
 */
export async function commitWindow(state: State, window: Window, turn: number): Promise<boolean> {
  const { memory } = window;
  const { progress, sourceId } = memory;
  const batches = await Promise.all([...window.batches.values()].map((batch) => batch.seal()));
  return state.transaction(async (sql) => {
    // A router that froze inside a statement must lose its locks too.
    if (sql.dialect === "postgres") await sql.run("set local statement_timeout = '20s'");
    // A child of an erased store may be parked until its parent tells whose it is. Its bytes must then go too.
    else if (window.directory.hasErased) await sql.all("pragma secure_delete = on");
    if (!(await raiseTurn(sql, sourceId, turn))) return false;
    await writeRows(sql, window.changedRows, memory);
    await writeHeld(sql, window);
    await writeMemory(sql, memory);
    await removeFromInbox(sql, window.inboxIds);
    if (progress.agenda.length === 0) await finishIntents(sql, sourceId, progress.lastIntent);
    await saveProgress(sql, sourceId, progress);
    await addBatches(sql, batches, window.now);
    return true;
  });
}
