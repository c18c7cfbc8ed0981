import type { Config } from "../config/config.js";
import { loadEveryOf } from "../config/owned.js";
import { readOwnedWarehouses } from "../state/owned-destinations.js";
import type { Sql } from "../state/sql.js";

/** Each warehouse's `load_every`, in milliseconds. */
export async function readPaces(sql: Sql, { warehouses }: Config): Promise<Map<string, number>> {
  const paces = new Map((await readOwnedWarehouses(sql)).map(({ name, settings }) => [name, loadEveryOf(settings)]));
  for (const [name, one] of warehouses) if (one.type !== "unset") paces.set(name, one.load_every ?? 0);
  return paces;
}
