import type { Message } from "../model/message.js";
import type { Inbox } from "../source/source.js";
import { type BulkTable, one, type Sql, type State } from "./sql.js";

const INBOX: BulkTable = { name: "inbox", columns: ["source_id", "message_id", "message"] };
const MAX_READ_BYTES = 8 * 1024 * 1024;

export function openInbox(state: State, sourceId: number): Inbox {
  return {
    async add(messages: readonly Message[]): Promise<void> {
      const rows = messages.map((message) => [sourceId, message.transport.message_id ?? null, JSON.stringify(message)]);
      await state.insert(INBOX, rows, "(source_id, message_id) do nothing");
    },

    async read(afterId: number, limit: number): Promise<Message[]> {
      const sizes = await state.tuples<[number, number]>(
        "select id, octet_length(message) from inbox where source_id = ? and id > ? order by id limit ?",
        [sourceId, afterId, limit],
      );
      if (sizes.length === 0) return [];
      const text = "select id, message from inbox where id in (?*) order by id";
      const rows = await state.tuples<[number, string]>(text, [idsWithin(sizes, MAX_READ_BYTES)]);
      return rows.map(([inboxId, message]) => ({ ...JSON.parse(message), inboxId }));
    },

    async depth(limit: number): Promise<number> {
      const text = "select count(*) as depth from (select 1 from inbox where source_id = ? limit ?) as waiting";
      return (await one<{ depth: number }>(state, text, [sourceId, limit]))?.depth ?? 0;
    },
  };
}

export async function removeFromInbox(sql: Sql, ids: readonly number[]): Promise<void> {
  if (ids.length > 0) await sql.run("delete from inbox where id in (?*)", [ids]);
}

/** The leading ids whose sizes fit, and always the first. */
export function idsWithin(sizes: readonly (readonly [id: number, size: number])[], bytes: number): number[] {
  const ids: number[] = [];
  let total = 0;
  for (const [id, size] of sizes) {
    total += size;
    if (total > bytes && ids.length > 0) break;
    ids.push(id);
  }
  return ids;
}
