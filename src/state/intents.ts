import type { Intent } from "../model/task.js";
import type { Sql } from "./sql.js";

/** Call it after `interruptRouters`, so that a source's intents commit in id order and its router sees them. */
export async function addIntent(sql: Sql, sourceId: number, intent: Intent, choreId?: number): Promise<void> {
  const values = [
    sourceId,
    JSON.stringify(intent),
    choreId ?? null,
    intent.kind === "erase_rows" ? intent.erasure : null,
  ];
  await sql.run("insert into intents (source_id, intent, chore_id, erasure_id) values (?, ?, ?, ?)", values);
}

export async function addIntentForAll(sql: Sql, intent: Intent, choreId?: number): Promise<void> {
  for (const { id } of await sql.all<{ id: number }>("select id from sources"))
    await addIntent(sql, id, intent, choreId);
}

export async function readIntents(sql: Sql, sourceId: number): Promise<{ id: number; intent: Intent }[]> {
  const text = "select id, intent from intents where source_id = ? order by id";
  const records = await sql.all<{ id: number; intent: string }>(text, [sourceId]);
  return records.map(({ id, intent }) => ({ id, intent: JSON.parse(intent) }));
}

/** An intent stays until the agenda that took it in is empty, so that a chore can wait for it. */
export async function finishIntents(sql: Sql, sourceId: number, through: number): Promise<void> {
  await sql.run("delete from intents where source_id = ? and id <= ?", [sourceId, through]);
}

export async function readOpenIntents(sql: Sql): Promise<{ sourceId: number; intent: Intent }[]> {
  const records = await sql.tuples<[number, string]>("select source_id, intent from intents");
  return records.map(([sourceId, intent]) => ({ sourceId, intent: JSON.parse(intent) }));
}
