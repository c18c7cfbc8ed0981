import { hash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { envelopeSchema } from "../src/example/envelope.js";
import { Random } from "../src/example/random.js";
import { CACHE, progress } from "./context.js";

export interface Shape {
  /** A multiple of ten. */
  readonly events: number;
  readonly tenants: number;
  readonly wrapped: boolean;
  /** All bumps, then all items and their updates, then all orders. */
  readonly childrenFirst: boolean;
}

/** By "tenant table": the count of final rows, and the sum of their hashes. */
export type Totals = Record<string, [rows: number, checksum: number]>;

export interface Workload extends Shape {
  readonly folder: string;
  readonly bytes: number;
  readonly expected: Totals;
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
const FILE_EVENTS: number = 50_000;
const DISHES: readonly string[] = ["Burger", "Fries", "Tacos", "Pad thai", "Salad", "Lemonade", "Shake"];
const STATIONS: readonly string[] = ["grill", "fryer", "wok", "cold", "drinks"];

export function storesOf(tenants: number): { store: string; tenant: string }[] {
  const random = new Random("bench stores");
  return Array.from({ length: tenants * STORES_PER_TENANT }, (_, index) => ({
    store: random.guid(),
    tenant: `tenant_${index % tenants}`,
  }));
}

/** Every ten events are an order, three items, three bumps and an update of each item. Only the order has a store. */
export function* groupsOf({ events, tenants }: Shape): Generator<Group> {
  const stores = storesOf(tenants);
  const random = new Random("bench events");
  for (let first = 0; first < events; first += 10) {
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
  const lsn = 24_000_000 + number * 200;
  const previousCommit = number < 10 ? "null" : `\\"${lsn - (number % 10) * 200 - 48}\\"`;
  const ms = Date.UTC(2025, 0, 1) + Math.floor(number / 10);
  const payload =
    `{"before":null,"after":{${fields.join()}},"source":{"version":"3.6.1.Final","connector":"postgresql",` +
    `"name":"${ACCOUNT}","ts_ms":${ms},"snapshot":"false","db":"kds","sequence":"[${previousCommit},\\"${lsn}\\"]",` +
    `"ts_us":${ms}000,"ts_ns":${ms}000000,"schema":"public","table":"${table}",` +
    `"txId":${750 + Math.floor(number / 10)},"lsn":${lsn},"xmin":null},"transaction":null,"op":"${op}",` +
    `"ts_ms":${ms + 5},"ts_us":${ms + 5}000,"ts_ns":${ms + 5}000000}`;
  return wrapped ? `{"schema":${SCHEMAS.get(table)},"payload":${payload}}` : payload;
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

const SCHEMAS: ReadonlyMap<string, string> = new Map(
  Object.entries(COLUMNS).map(([table, names]) => [
    table,
    envelopeSchema(`${ACCOUNT}.public.${table}`, names.map(connectField)),
  ]),
);

/** Writes a shape's files the first time. They are kept until this file changes. */
export function workload(shape: Shape): Workload {
  const version = hash("sha256", readFileSync(import.meta.filename)).slice(0, 8);
  const name = [shape.events, shape.tenants, shape.wrapped && "wrapped", shape.childrenFirst && "children-first"];
  const home = join(CACHE, "workloads", [...name, version].filter(Boolean).join("-"));
  if (!existsSync(home)) {
    progress(`writing ${home}`);
    const draft = `${home}.partial`;
    rmSync(draft, { recursive: true, force: true });
    mkdirSync(join(draft, "events"), { recursive: true });
    writeFileSync(join(draft, "facts.json"), JSON.stringify(write(shape, join(draft, "events"))));
    renameSync(draft, home);
  }
  return { ...shape, folder: join(home, "events"), ...JSON.parse(readFileSync(join(home, "facts.json"), "utf8")) };
}

export function addToTotals(totals: Totals, tenant: string, { table, values }: Change): void {
  const [rows, checksum] = totals[`${tenant} ${table}`] ?? [0, 0];
  totals[`${tenant} ${table}`] = [rows + 1, checksum + Number.parseInt(hash("md5", values.join("|")).slice(0, 8), 16)];
}

function write(shape: Shape, folder: string): Pick<Workload, "bytes" | "expected"> {
  const expected: Totals = {};
  const buffer = Buffer.alloc(FILE_EVENTS * (shape.wrapped ? 4000 : 700));
  let [bytes, used, events] = [0, 0, 0];
  for (const only of shape.childrenFirst ? ["item_bumps", "items", "orders"] : [undefined]) {
    for (const { tenant, changes } of groupsOf(shape)) {
      for (const change of changes) {
        if (only !== undefined && change.table !== only) continue;
        if (change.final) addToTotals(expected, tenant, change);
        used += buffer.write(`${lineOf(change, shape.wrapped)}\n`, used, "latin1");
        if (++events % FILE_EVENTS !== 0 && events < shape.events) continue;
        // Flushed now, so that a timed run does not pay for it.
        const file = join(folder, `${String(events).padStart(10, "0")}.jsonl`);
        writeFileSync(file, buffer.subarray(0, used), { flush: true });
        [bytes, used] = [bytes + used, 0];
      }
    }
  }
  return { bytes, expected };
}
