import { audit } from "./audit.js";
import { one, type Sql, type State } from "./sql.js";

// An erasure of rows is on record from the command until its receipt. It is done when the routers have finished its intents,
// and the loaders its retractions.

/** What the receipt says. It has no key, as a key can be personal data too. */
export interface RowErasureRequest {
  readonly actor: string;
  /** A digest of the rows, by which the same command finds this erasure again. The receipt leaves it out. */
  readonly asked: string;
  readonly table: string;
  readonly keys: number;
}

export const ROWS_ERASED = "rows erased";

export async function addRowErasure(sql: Sql, request: RowErasureRequest): Promise<number> {
  const text = "insert into row_erasures (request) values (?) returning id";
  return (await one<{ id: number }>(sql, text, [JSON.stringify(request)]))?.id ?? 0;
}

export async function readRowErasures(sql: Sql): Promise<{ id: number; request: RowErasureRequest }[]> {
  const records = await sql.tuples<[number, string]>("select id, request from row_erasures order by id");
  return records.map(([id, request]) => ({ id, request: JSON.parse(request) }));
}

/** The tenants from which an erasure has still to take something. */
export async function tenantsToErase(sql: Sql, id: number): Promise<string[]> {
  return (await sql.tuples<[string]>("select distinct tenant_id from retractions where erasure_id = ?", [id])).flat();
}

/** Takes the dead bytes out of the state for the erasures that have nothing else left to do, and writes their receipts. */
export async function finishRowErasures(state: State): Promise<void> {
  const done = await state.tuples<[number, string]>(
    `select id, request from row_erasures e where not exists (select 1 from intents where erasure_id = e.id)
       and not exists (select 1 from retractions where erasure_id = e.id) order by id`,
  );
  if (done.length === 0) return;
  await state.compact();
  for (const [id, text] of done) {
    const { actor, asked: _, ...request }: RowErasureRequest = JSON.parse(text);
    await state.transaction(async (sql) => {
      const isOurs = (await sql.run("delete from row_erasures where id = ?", [id])) === 1;
      if (isOurs) await audit(sql, actor, ROWS_ERASED, { erasure: id, ...request });
    });
  }
}
