import { readSharedBacklog } from "../state/lake-writes.js";
import type { Sql } from "../state/sql.js";

/** How much the state holds of batches that are not in the lake, before compression. */
export const MAX_UNWRITTEN_BYTES: number = 1024 ** 3;

/**
 * False while a router should wait for the writes to the lake to catch up. Throws if they fail too, so that the source
 * shows why it has stopped. A tenant whose own folder fails is not counted, or it would stop all the others.
 */
export async function hasRoomForBatches(sql: Sql): Promise<boolean> {
  const { bytes, error } = await readSharedBacklog(sql);
  if (bytes < MAX_UNWRITTEN_BYTES) return true;
  if (error === null) return false;
  throw new Error(`The state is full of batches that cannot be written to the lake, so routing waits. ${error}`);
}
