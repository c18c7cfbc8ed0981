import { parse } from "lossless-json";
import { expect } from "vitest";
import type { Kind } from "./columns.js";
import { KEYS, type Kitchen, TENANTS } from "./kitchen.js";
import type { Service } from "./service.js";

const trimZeros = (text: string) => text.replace(/(\.\d*?)0+$/, "$1").replace(/\.$/, "");
const toNumber = (text: string) => Number(text.replace(/^(-?)inf$/, "$1Infinity"));
const toJson = (text: string) => parse(text, null, (digits) => ({ number: trimZeros(digits) }));

/** Removes only what differs in how databases print one value. */
const NORMAL: Record<Kind, (text: string) => unknown> = {
  text: (text) => text,
  bytes: (text) => text,
  number: (text) => trimZeros(text).replace(/^(-?)\./, "$10."),
  double: toNumber,
  float: (text) => Math.fround(toNumber(text)),
  time: (text) => trimZeros(text.replace(/\+00$/, "")),
  json: toJson,
  array: toJson,
};

type Engine = "postgres" | "mariadb" | "duckdb";

function asText(expression: string, kind: Kind, engine: Engine) {
  if (kind === "bytes") return engine === "postgres" ? `encode(${expression}, 'hex')` : `lower(hex(${expression}))`;
  if (kind === "array") return `to_json(${expression})::text`;
  return `cast(${expression} as ${engine === "mariadb" ? "char" : "text"})`;
}

/**
 * Checks that each tenant's tables equal the join at the source, and that no message is held or uncounted.
 * `altered` has the SQL for each column that this route does not send as it is.
 */
export async function expectConverged(kitchen: Kitchen, service: Service, altered: Record<string, string> = {}) {
  const { events, tenants } = await service.json("status");
  const { received, ...outcomes } = events;
  const held = [...(await service.json("quarantine", "list")), ...(await service.json("parked", "list"))];
  expect(held.map(({ table, detail }) => `${table}: ${detail}`)).toEqual([]);
  expect(Object.values<number>(outcomes).reduce((sum, count) => sum + count)).toBe(received);
  for (const tenant of tenants) expect(tenant).toMatchObject({ state: "ok", pending_batches: 0, failed_rows: 0 });

  const [from, to]: Engine[] = [
    kitchen.isPostgres ? "postgres" : "mariadb",
    service.warehouseUrl ? "postgres" : "duckdb",
  ];
  for (const table of Object.keys(KEYS)) {
    const columns = kitchen.columnsOf(table);
    const toRecords = (rows: unknown[][]) =>
      rows
        .toSorted(([a], [b]) => (a < b ? -1 : 1))
        .map((row) =>
          Object.fromEntries(
            columns.map(({ name, kind }, at) => [name, row[at] === null ? null : NORMAL[kind](row[at] as string)]),
          ),
        );
    let compared = 0;
    for (const tenant of new Set(Object.values(TENANTS))) {
      const expected = toRecords(
        await kitchen.rowsOf(
          tenant,
          table,
          columns.map(({ name, kind, read }) => asText(altered[name] ?? read ?? name, kind, from)),
        ),
      );
      const actual = toRecords(
        await service.select(
          tenant,
          `select ${columns.map(({ name, kind }) => asText(`"${name}"`, kind, to))} from ${table}`,
        ),
      );
      const keysOf = (records) => records.map((record) => record[KEYS[table]]);
      expect(keysOf(actual), `the keys of ${tenant}'s ${table}`).toEqual(keysOf(expected));
      for (const [at, record] of expected.entries())
        expect(actual[at], `a row of ${tenant}'s ${table}`).toEqual(record);
      compared += expected.length;
    }
    expect(compared, `rows of ${table} to compare`).toBeGreaterThan(10);
  }
  return events;
}

/** Checks that the notes of `Kitchen.witness` reached their own tenant's raw objects, and not the other's. */
export function expectIsolated(service: Service) {
  const notesIn = (tenant) => [...new Set(service.raw(tenant).match(/only for t./g))];
  expect({ ta: notesIn("ta"), tb: notesIn("tb") }).toEqual({ ta: ["only for ta"], tb: ["only for tb"] });
}
