import { createHmac } from "node:crypto";
import type { Table, Values } from "./graph.js";
import type { Random } from "./random.js";
import { STORES } from "./rules.js";
import type { Traits } from "./traits.js";
import { Violation } from "./violation.js";

const COLUMNS = ["note", "api_token"] as const;
type Column = (typeof COLUMNS)[number];
type Form = "plain" | "hashed" | "withheld";

interface Delivery extends Record<Column, Form> {
  /** Whether the file says so with `include`, or else with `exclude`, `allow` and the default. */
  readonly lists: boolean;
  readonly history: boolean;
  readonly hidesStore: boolean;
}

const hmac = (key: string | Buffer, text: string) => createHmac("sha256", key).update(text).digest();

/** What each table's tenants are to get of a row. It shares no code with the product. */
export class Policies {
  hashKey = "the first key, of over thirty-two characters";
  readonly #now = new Map<string, Delivery>();
  /** As "table column": those whose plain values a lake or a history may have. */
  readonly #mayLinger = new Set<string>();
  /** Those that a history may have even so: hashed by an apply that kept history, and not changed by a later one that purged. */
  readonly #mayLingerInHistory = new Set<string>();
  /** The tables that have ever had a history, and those of them whose history has a gap. */
  readonly everHistory = new Set<string>();
  readonly interrupted = new Set<string>();
  /** Whether a change has ever been applied. */
  hasChanged = false;

  constructor(
    private readonly tables: readonly Table[],
    private readonly has: Traits,
    private readonly random: Random,
  ) {
    for (const { name } of tables) this.#set(name, this.#draw(), false);
  }

  #draw(): Delivery {
    const { random, has } = this;
    const form = (otherwise: Form) => (has.policies ? random.pick<Form>(["plain", "hashed", "withheld"]) : otherwise);
    const history = has.history && random.chance(0.75);
    const [note, api_token, lists] = [form("plain"), form("withheld"), has.policies && random.chance(0.4)];
    return { note, api_token, lists, history, hidesStore: lists && note === "withheld" };
  }

  #set(table: string, delivery: Delivery, purges: boolean, before = delivery) {
    for (const column of COLUMNS) {
      const name = `${table} ${column}`;
      if (delivery[column] === "plain") {
        this.#mayLinger.add(name);
        this.#mayLingerInHistory.add(name);
      } else if (purges) {
        this.#mayLinger.delete(name);
        if (delivery[column] === "withheld" || before[column] !== "hashed") this.#mayLingerInHistory.delete(name);
      }
    }
    if (delivery.history) this.everHistory.add(table);
    else if (this.everHistory.has(table)) this.interrupted.add(table);
    this.#now.set(table, delivery);
  }

  /** Draws a change. `apply` is to put the rules that `written` then gives in force, and to tell whether it could. */
  async change(purges: boolean, apply: () => Promise<boolean>) {
    const { name } = this.random.pick(this.tables);
    const [before, key, after] = [this.#now.get(name), this.hashKey, this.#draw()];
    if (this.random.chance(0.2)) this.hashKey = `another ${key}`;
    this.#now.set(name, after);
    if (await apply()) {
      const differs = COLUMNS.some((column) => before[column] !== after[column]);
      this.#set(name, after, purges && differs, before);
      this.hasChanged = true;
    } else {
      this.#now.set(name, before);
      this.hashKey = key;
    }
  }

  hasHistory(table: string) {
    return this.#now.get(table).history;
  }

  /** A table's keys in the configuration. */
  written(table: Table) {
    const delivery = this.#now.get(table.name);
    const inForm = (form: Form) => COLUMNS.filter((column) => delivery[column] === form);
    const references = [...table.parents, ...table.claims].map(({ via }) => via);
    const lists = delivery.lists
      ? {
          include: [
            "kind",
            "flag",
            "mark",
            ...(delivery.hidesStore ? [] : ["store_id"]),
            ...references,
            ...inForm("plain"),
          ],
        }
      : {
          exclude: inForm("withheld").filter((column) => column !== "api_token"),
          allow: inForm("plain").filter((column) => column === "api_token"),
        };
    const all = Object.entries({ ...lists, hash: inForm("hashed") }).filter(([, columns]) => columns.length > 0);
    return { ...Object.fromEntries(all), history: delivery.history };
  }

  delivered(table: string, values: Values, tenant: string): Values {
    const delivery = this.#now.get(table);
    const key = () => hmac(hmac(this.hashKey, "tenant-cdc"), tenant);
    const formOf = (column: Column) =>
      delivery[column] === "plain" || !values[column]
        ? values[column]
        : delivery[column] === "hashed"
          ? hmac(key(), `${values[column]}`).toString("hex")
          : null;
    const store = delivery.hidesStore && { store_id: null };
    return { ...values, ...store, note: formOf("note"), api_token: formOf("api_token") };
  }

  /** `text` is an object of a tenant's lake. */
  checkMasked(where: string, text: string) {
    const hides = this.tables.some(({ name, hasStore }) => hasStore && this.#now.get(name).hidesStore);
    if (
      hides &&
      !this.hasChanged &&
      !this.has.late_tables &&
      STORES.some((store) => text.includes(`"store":"${store}"`))
    )
      throw new Violation("policy: a withheld store is named", where);
  }

  /** `text` is a line of a tenant's lake, or a row of its history. A plain value is its column's name and a mark. */
  checkWithheld(where: string, table: string, text: string, isHistory = false) {
    const mayLinger = isHistory ? this.#mayLingerInHistory : this.#mayLinger;
    for (const column of COLUMNS) {
      if (text.includes(`${column} of m`) && !mayLinger.has(`${table} ${column}`))
        throw new Violation("policy: a withheld value is kept", `${where} has ${column} of ${table}`);
    }
  }
}
