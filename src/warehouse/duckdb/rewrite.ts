import { chmod, rename, stat } from "node:fs/promises";
import { isDiskFull, messageOf } from "../../base/errors.js";
import type { Catalog } from "../catalog.js";
import { duckdb } from "./dialect.js";
import type { Attachment } from "./transaction.js";

/**
 * Replaces an attached file with a copy of all that is live in it, its users' tables and views included. The attachment
 * keeps others out until the copy has the file's name.
 */
export async function rewrite(
  attached: Attachment,
  catalog: Catalog,
  { file, draft, options }: { readonly file: string; readonly draft: string; readonly options: string },
): Promise<void> {
  const copy = `${attached.alias}_copy`;
  for (const table of catalog) await attached.reserve(table);
  // The checkpoint empties the old file's log, which must not be replayed into the new one.
  await attached.run([
    `checkpoint ${attached.alias}`,
    `attach ${duckdb.literal(draft)} as ${copy} (type duckdb, ${options})`,
  ]);
  try {
    await attached.run([`copy from database ${attached.alias} to ${copy}`, `checkpoint ${copy}`]);
  } catch (error) {
    if (isDiskFull(error)) throw error;
    const next = "If you keep tables of your own in it, move them to another file";
    throw new Error(`${file} cannot be rewritten without its removed rows: ${messageOf(error)}. ${next}`);
  } finally {
    await attached.run([`detach ${copy}`]);
  }
  await chmod(draft, (await stat(file)).mode);
  await rename(draft, file);
}
