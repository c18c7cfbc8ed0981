import { isObject, type JsonObject } from "../values/json.js";

/** Names a kind of change event that people do send here, and that cannot be read. */
export function otherFormatOf(payload: JsonObject): string | undefined {
  const { source, database, table, type } = payload;
  if (isObject(source) ? source.connector === "mongodb" : "__collection" in payload) {
    return "a MongoDB event. Only the events of Debezium's relational connectors can be read, so take it out of this stream";
  }
  if (isObject(source) || "__op" in payload) return undefined;
  if ("specversion" in payload) {
    return "a CloudEvent. Set value.converter=org.apache.kafka.connect.json.JsonConverter in Debezium";
  }
  if (typeof database !== "string" || typeof table !== "string" || typeof type !== "string") return undefined;
  const producer = "isDdl" in payload ? "Canal" : "Maxwell";
  return `a ${producer} event. Only Debezium's can be read, so capture the database with Debezium's MySQL connector`;
}
