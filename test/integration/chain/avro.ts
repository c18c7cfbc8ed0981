import { expect } from "vitest";
import type { Message } from "../../../src/model/message.js";
import { parseExact } from "../../../src/values/json.js";

/** Names that Avro does not allow, and the types and defaults that the kitchen lacks. */
export const ODD_TABLE = [
  "create extension hstore",
  "create table signals (id text primary key, type text, data text)",
  `create table odd (id bigint primary key default 9007199254740993, "e-mail" text, api_key text, "1st" int,
     "größe" bytea, price numeric(10,2) default 1.5, tags hstore, place point, amount numeric, other numeric,
     distance float8 default 'NaN', weight real default 1.1, seen timestamp default '2020-01-01')`,
];
export const ODD_ROWS = `insert into odd (id, "e-mail", api_key, "1st", "größe", tags, place, amount, other) values
  (1, 'a', 'b', 2, '\\x00ff', 'a=>1', point(1, 2.5e10), 3.25, -1e30), (2, null, null, null, '', 'a=>NULL', null, null, 0)`;

/** These releases of both Avro converters always send a column's default in place of a null. */
function withDefaults(row, { fields }) {
  return row && Object.fromEntries(fields.map((one) => [one.field, row[one.field] ?? one.default ?? null]));
}

/** What does not depend on which connector sent a change, or when. */
function comparable(messages: readonly Message[], fill = (row, _schema) => row) {
  return messages.flatMap(({ body, key }) => {
    if (body === "") return [];
    const { schema, payload } = parseExact(body) as Record<string, never>;
    const { op, source, before, after } = payload;
    if (op === "r" || source.table === "signals") return [];
    const own = (text) => text?.replaceAll(`"name":"${source.name}.`, '"name":"');
    const images = [before, after].map((row) => fill(row, schema.fields[0]));
    return { wrapper: own(body.slice(0, body.indexOf(',"payload":'))), key: own(key), op, lsn: source.lsn, images };
  });
}

/** Checks that Avro became what `JsonConverter` wrote: each key and wrapper to the letter, and each value to the digit. */
export function expectSameAsJson(avro: Message[], json: Message[], atLeast: number) {
  const [actual, expected] = [comparable(avro), comparable(json, withDefaults)];
  expect(expected.length).toBeGreaterThanOrEqual(atLeast);
  expect(actual).toHaveLength(expected.length);
  for (const [at, change] of actual.entries()) expect(change).toEqual(expected[at]);
}
