import type { SealedBatch } from "../lake/batch.js";
import type { Retraction } from "../model/delivery.js";
import type { Window } from "../ownership/window.js";
import { addBatches } from "./batches.js";
import { catalogWrites } from "./catalog.js";
import { heldWrites } from "./held.js";
import { removeFromInbox } from "./inbox.js";
import { finishIntents } from "./intents.js";
import { outlinesChanged } from "./outlines.js";
import { retractionWrites } from "./retractions.js";
import { rowWrites } from "./row-writes.js";
import { raiseTurn, saveProgress } from "./sources.js";
import { runWrites, type State, type Write } from "./sql.js";

/** All that one window commits. It refers to no row: only to plain values, and to the held events that the window has added. */
export interface WriteSet {
  readonly sourceId: number;
  readonly now: number;
  /** The rows, the held events and the catalog. */
  readonly writes: readonly Write[];
  readonly inboxIds: readonly number[];
  readonly progress: string;
  /** Set once the agenda is empty: the last intent that has been carried out. */
  readonly doneThrough: number | undefined;
  readonly batches: readonly SealedBatch[];
}

export interface Outputs extends Pick<WriteSet, "inboxIds"> {
  /** Large ones are still being compressed on other threads while the rows are encoded. */
  readonly batches: Promise<readonly SealedBatch[]>;
  readonly retractions: readonly (readonly [tenantId: string, Retraction])[];
  /** Whether loaders are to be told of the retractions so far. */
  readonly tellsLoaders: boolean;
}

/** Ends a window. */
export async function writeSetOf(
  { catalog, changes, now }: Window,
  { inboxIds, batches, retractions, tellsLoaders }: Outputs,
): Promise<WriteSet> {
  const { progress, sourceId } = catalog;
  // The catalog comes last, as encoding the rows may add names to it.
  const writes = [
    ...rowWrites(changes.rows, catalog),
    ...heldWrites(changes),
    ...retractionWrites(catalog, retractions, tellsLoaders),
    ...(changes.hasNewTable ? [outlinesChanged(sourceId)] : []),
    ...catalogWrites(catalog),
  ];
  const doneThrough = progress.agenda.length === 0 ? progress.lastIntent : undefined;
  return {
    sourceId,
    now,
    writes,
    inboxIds,
    progress: JSON.stringify(progress),
    doneThrough,
    batches: await batches,
  };
}

/**
 * The one durable step of a window: rows, held events, batches, counts and cursor together. Only then is any message
 * acknowledged. False, with nothing written, if the turn has moved.
 */
export function commit(state: State, set: WriteSet, turn: number): Promise<boolean> {
  const { sourceId } = set;
  return state.transaction(async (sql) => {
    // A router that froze inside a statement must lose its locks too.
    if (sql.dialect === "postgres") await sql.run("set local statement_timeout = '20s'");
    if (!(await raiseTurn(sql, sourceId, turn))) return false;
    await runWrites(sql, set.writes);
    await removeFromInbox(sql, set.inboxIds);
    if (set.doneThrough !== undefined) await finishIntents(sql, sourceId, set.doneThrough);
    await saveProgress(sql, sourceId, set.progress);
    await addBatches(sql, set.batches, set.now);
    return true;
  });
}
