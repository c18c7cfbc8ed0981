import { envelopeSchema } from "../src/example/envelope.js";
import { Random } from "../src/example/random.js";
import { addRow, type EventFiles, eventFiles, type Totals } from "./event-files.js";

export type { Totals };

export interface Shape {
  /** A multiple of ten. */
  readonly events: number;
  readonly tenants: number;
  readonly wrapped: boolean;
  /** All bumps, then all items and their updates, then all orders. */
  readonly childrenFirst: boolean;
}

export interface Workload extends Shape, EventFiles {}

export interface Store {
  readonly store: string;
  readonly tenant: string;
}

/** Each table's columns. The first is its key. */
export const COLUMNS = {
  orders: ["order_guid", "store_guid", "status", "total"],
  items: ["item_guid", "order_guid", "name", "quantity", "status"],
  item_bumps: ["bump_guid", "item_guid", "station", "prep_seconds"],
} as const;

export type Table = keyof typeof COLUMNS;

export interface Change {
  readonly table: Table;
  readonly op: "c" | "u";
  readonly values: readonly (string | number)[];
  /** Its place in the source's log. */
  readonly number: number;
  /** Whether no later change replaces it. */
  readonly final: boolean;
}

export interface Group {
  readonly tenant: string;
  readonly changes: readonly Change[];
}

export const ACCOUNT: string = "kds";
const STORES_PER_TENANT: number = 4;
const DISHES: readonly string[] = ["Burger", "Fries", "Tacos", "Pad thai", "Salad", "Lemonade", "Shake"];
const STATIONS: readonly string[] = ["grill", "fryer", "wok", "cold", "drinks"];

export function storesOf(tenants: number): Store[] {
  const random = new Random("bench stores");
  return Array.from({ length: tenants * STORES_PER_TENANT }, (_, index) => ({
    store: random.guid(),
    tenant: `tenant_${index % tenants}`,
  }));
}

/**
 * Every ten events are an order, three items, three bumps and an update of each item. Only the order has a store.
 * A stream that starts later in the log has other keys.
 */
export function* groupsOf(
  { events, tenants }: Shape,
  stores: readonly Store[] = storesOf(tenants),
  from: number = 0,
): Generator<Group> {
  const random = new Random(`bench events${from || ""}`);
  for (let first = from; first < from + events; first += 10) {
    const { store, tenant } = random.pick(stores);
    const order = random.guid();
    const items = [0, 1, 2].map(() => [random.guid(), order, random.pick(DISHES), random.between(1, 4)] as const);
    const changes: Change[] = [];
    const add = (table: Table, op: Change["op"], final: boolean, ...values: (string | number)[]): void => {
      changes.push({ table, op, values, final, number: first + changes.length });
    };
    add("orders", "c", true, order, store, "open", (random.between(300, 9999) / 100).toFixed(2));
    for (const item of items) add("items", "c", false, ...item, "queued");
    for (const [item] of items) {
      add("item_bumps", "c", true, random.guid(), item, random.pick(STATIONS), random.between(20, 900));
    }
    for (const item of items) add("items", "u", true, ...item, "ready");
    const late = first % 200 === 190;
    yield { tenant, changes: late ? [...changes.slice(1), ...changes.slice(0, 1)] : changes };
  }
}

export function lineOf({ table, op, values, number }: Change, wrapped: boolean): string {
  const fields = COLUMNS[table].map((name, index) => {
    const value = wrapped && name === "total" ? connectDecimal(Number(values[index])) : values[index];
    return typeof value === "number" ? `"${name}":${value}` : `"${name}":"${value}"`;
  });
  const payload = eventOf(table, op, `{${fields.join()}}`, number);
  return wrapped ? `{"schema":${SCHEMAS.get(table)},"payload":${payload}}` : payload;
}

/** What Debezium's PostgreSQL connector writes for a row, which is given as JSON. */
export function eventOf(table: string, op: Change["op"], after: string, number: number): string {
  const lsn = 24_000_000 + number * 200;
  const previousCommit = number < 10 ? "null" : `\\"${lsn - (number % 10) * 200 - 48}\\"`;
  const ms = Date.UTC(2025, 0, 1) + Math.floor(number / 10);
  return (
    `{"before":null,"after":${after},"source":{"version":"3.6.1.Final","connector":"postgresql",` +
    `"name":"${ACCOUNT}","ts_ms":${ms},"snapshot":"false","db":"kds","sequence":"[${previousCommit},\\"${lsn}\\"]",` +
    `"ts_us":${ms}000,"ts_ns":${ms}000000,"schema":"public","table":"${table}",` +
    `"txId":${750 + Math.floor(number / 10)},"lsn":${lsn},"xmin":null},"transaction":null,"op":"${op}",` +
    `"ts_ms":${ms + 5},"ts_us":${ms + 5}000,"ts_ns":${ms + 5}000000}`
  );
}

function connectDecimal(amount: number): string {
  const cents = Math.round(amount * 100);
  return Buffer.from([cents >> 8, cents & 255]).toString("base64");
}

function connectField(field: string): object {
  const plain = { type: /quantity|seconds/.test(field) ? "int32" : "string", optional: false };
  if (field.endsWith("_guid")) return { ...plain, name: "io.debezium.data.Uuid", version: 1, field };
  if (field !== "total") return { ...plain, field };
  const parameters = { scale: "2", "connect.decimal.precision": "12" };
  return { ...plain, type: "bytes", name: "org.apache.kafka.connect.data.Decimal", version: 1, parameters, field };
}

export const SCHEMAS: ReadonlyMap<string, string> = new Map(
  Object.entries(COLUMNS).map(([table, names]) => [
    table,
    envelopeSchema(`${ACCOUNT}.public.${table}`, names.map(connectField)),
  ]),
);

export function addToTotals(totals: Totals, tenant: string, { table, values }: Change): void {
  addRow(totals, tenant, table, values);
}

export function workload(shape: Shape, stores: readonly Store[] = storesOf(shape.tenants)): Workload {
  const traits = [shape.wrapped && "wrapped", shape.childrenFirst && "children-first"].filter(Boolean);
  const name = [shape.events, shape.tenants, stores.length, ...traits].join("-");
  const files = eventFiles(name, [import.meta.filename], function* (expected) {
    for (const only of shape.childrenFirst ? ["item_bumps", "items", "orders"] : [undefined]) {
      for (const { tenant, changes } of groupsOf(shape, stores)) {
        for (const change of changes) {
          if (only !== undefined && change.table !== only) continue;
          if (change.final) addToTotals(expected, tenant, change);
          yield lineOf(change, shape.wrapped);
        }
      }
    }
  });
  return { ...shape, ...files };
}
