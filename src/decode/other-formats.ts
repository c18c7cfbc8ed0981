import type { Problem } from "../model/problem.js";
import { isObject, type JsonObject } from "../values/json.js";

/** Names a kind of change event that people do send here, and that cannot be read. */
export function otherFormatOf(payload: JsonObject): Problem | undefined {
  const { source, database, table, type } = payload;
  if (isObject(source) ? source.connector === "mongodb" : "__collection" in payload) return { code: "mongodb" };
  if (isObject(source) || "__op" in payload) return undefined;
  if ("specversion" in payload) return { code: "cloud_event" };
  if (typeof database !== "string" || typeof table !== "string" || typeof type !== "string") return undefined;
  return { code: "other_producer", producer: "isDdl" in payload ? "Canal" : "Maxwell" };
}
