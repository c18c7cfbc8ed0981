import type { JsonObject } from "../values/json.js";

const SOURCE_FIELDS: ReadonlySet<string> = new Set(
  `version connector name snapshot db schema table sequence txId lsn xmin origin origin_lsn server_id gtid file pos row
   thread query change_lsn commit_lsn event_serial_no scn commit_scn commit_ts`.split(/\s+/),
);
const OTHER_METADATA = /^__(op|deleted|(source_)?ts_[mun]s|transaction_(id|total_order|data_collection_order))$/;

/** Whether Debezium's flattening added this name. Other names with two underscores are the row's own. */
export function isMetadata(name: string): boolean {
  return name.startsWith("__") && (SOURCE_FIELDS.has(name.replace(/^__(source_)?/, "")) || OTHER_METADATA.test(name));
}

/** Parts a flattened event into its row and the source block that it came from. */
export function unflatten(payload: JsonObject): { row: JsonObject; source: JsonObject } {
  const members = Object.entries(payload);
  const source = members.flatMap(([name, value]) => {
    if (name.startsWith("__source_")) return [[name.slice("__source_".length), value]];
    return name.startsWith("__") && SOURCE_FIELDS.has(name.slice(2)) ? [[name.slice(2), value]] : [];
  });
  return {
    row: Object.fromEntries(members.filter(([name]) => !isMetadata(name))),
    source: Object.fromEntries(source),
  };
}
