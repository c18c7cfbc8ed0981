import { HEARD_WITHIN_MS } from "./sources.js";
import { clock, replacing, type Sql } from "./sql.js";

/** A process's word that it can route a source. */
export interface Offer {
  readonly source: string;
  readonly router: string;
  /** When the source last failed in that process, or zero if it has not of late. */
  readonly failedAt: number;
  /** Whether that process was the last to take the source, and has not let it go. */
  readonly holds: boolean;
}

/** Each thread speaks for its own sources, so that the offers of one that hangs run out. */
export interface RoutingThread {
  readonly router: string;
  readonly thread: number;
}

export async function saveOffers(
  sql: Sql,
  { router, thread }: RoutingThread,
  failedAt: ReadonlyMap<string, number>,
): Promise<void> {
  await sql.run(
    `insert into routers (router, thread, offers, seen_at) values (?, ?, ?, ${clock(sql)})
     on conflict ${replacing("router, thread", ["offers", "seen_at"])}`,
    [router, thread, JSON.stringify([...failedAt])],
  );
}

/** Also clears away what killed processes have left. */
export async function withdrawOffers(sql: Sql, { router, thread }: RoutingThread): Promise<void> {
  const text = `delete from routers where (router = ? and thread = ?) or seen_at < ${clock(sql)} - ${10 * HEARD_WITHIN_MS}`;
  await sql.run(text, [router, thread]);
}

export async function readOffers(sql: Sql): Promise<Offer[]> {
  const holders = new Map(await sql.tuples<[string, string | null]>("select name, router from sources"));
  const threads = await sql.tuples<[string, string]>(
    `select router, offers from routers where seen_at > ${clock(sql)} - ${HEARD_WITHIN_MS}`,
  );
  return threads.flatMap(([router, text]) => {
    const offers: [string, number][] = JSON.parse(text);
    return offers.map(([source, failedAt]) => ({ source, router, failedAt, holds: holders.get(source) === router }));
  });
}
