import type { Table, Value, Values } from "./graph.js";
import { type Change, type Entry, Log, type Row } from "./log.js";
import type { Random } from "./random.js";
import { conditionsRead, idOf, linksOf, matchesNothing, STORES } from "./rules.js";
import type { Tally } from "./tally.js";
import { hasReplays, type Traits } from "./traits.js";

export const accountsOf = (has: Traits) => (has.accounts ? ["acme", "zest"] : ["acme"]);

/** What the database remembers of a key that has had a row. */
interface Slot {
  /** The last upsert. */
  written: Entry;
  /** The delete, if the row is gone. */
  removed?: Entry;
  /** Whether any row had named this one when it was deleted. */
  wasNamed?: boolean;
  /** The order of the delete that ended the key's previous life. */
  lifeStart: number;
}

/** A source database that knows nothing of the product. It has few keys and stores, so that histories collide. */
export class Database {
  readonly log: Log;
  readonly #slots = new Map<string, Slot>();
  readonly #named = new Set<string>();
  /** The numbers of the keys that each table is using. */
  readonly #keys = new Map<Table, number[]>();
  #lastKey: number;
  #marks = 0;

  constructor(
    private readonly random: Random,
    private readonly has: Traits,
    private readonly tables: readonly Table[],
    private readonly tally: Tally,
  ) {
    this.log = new Log(random.fork(), has);
    this.#lastKey = random.between(2, tables.length > 3 ? 3 : 4);
    for (const table of tables) this.#keys.set(table, [1, 2, 3, 4].slice(0, this.#lastKey));
  }

  step() {
    const { random, has } = this;
    const account = random.pick(accountsOf(has));
    const table = random.pick(this.tables);
    const key = this.#anyKey(table);
    const row = this.#liveRow(idOf(account, table, key));
    const roll = random.next();
    if (roll < 0.025 && has.truncates) this.#truncate(account, table);
    else if (roll < 0.07 && has.failover && !this.log.hasFailedOver) this.log.failOver();
    else if (has.reuse && random.chance(0.15)) this.#reuseKey();
    else if (row === undefined) this.#insert(account, table, key);
    else if (roll < 0.24) this.#delete(row);
    else if (roll < 0.28 && has.transactions) this.#deleteAndCreate(row);
    else if (roll < 0.35 && has.key_changes) this.#changeKey(row);
    else if (roll < 0.39) this.snapshot(row.id);
    else this.#update(row, roll < 0.75 ? this.#someOf(this.#anyPlace(account, table)) : {});
  }

  /** Gives every live row a way to its owners, so that a drained stream leaves little held. */
  complete() {
    for (const table of this.tables.toReversed()) {
      for (const { written, removed } of [...this.#slots.values()].filter((one) => one.written.table === table)) {
        const { account, id } = written.row;
        if (!removed && written.isInvalid && this.random.chance(0.6)) this.snapshot(id);
        if (!removed && matchesNothing(table, written.row.links))
          this.#update(written.row, this.#placed(account, table));
        const { store, parent } = this.#slots.get(id).written.row.links;
        if (store !== null || parent === undefined || this.#slots.has(parent.id)) continue;
        const { target } = parent.reference;
        this.log.begin();
        this.#write({
          op: "c",
          row: this.#build(account, target, { id: parent.key, ...this.#placed(account, target) }),
        });
      }
    }
  }

  snapshot(id: string) {
    const row = this.#liveRow(id);
    if (row === undefined) return;
    this.log.begin();
    this.#write({ op: "r", row });
  }

  #liveRow(id: string) {
    const slot = this.#slots.get(id);
    return slot?.removed ? undefined : slot?.written.row;
  }

  #anyKey(table: Table): Value {
    const number = this.random.pick(this.#keys.get(table));
    if (table.keyType === "number") return number;
    if (table.keyType === "guid") return `0a000000-0000-4000-8000-${String(number).padStart(12, "0")}`;
    return table.keyType === "text" ? `k${number}` : this.random.pick([`k${number}`, `K${number}`, `k${number} `]);
  }

  /** Values for the columns that rules read. */
  #anyPlace(account: string, table: Table): Values {
    const { random, has } = this;
    const flag = random.chance(0.75);
    const place: Record<string, Value> = {
      kind: random.pick(["a", "a", "a", "b", "b", null, has.ignore_case ? "A" : "a", "c"]),
      flag: has.mysql ? Number(flag) : flag,
    };
    const ownStore = table.parents.length > 0 ? 0.15 : table.shared ? 0.6 : 0.95;
    if (table.hasStore) place.store_id = random.chance(ownStore) ? random.pick(STORES) : null;
    for (const { via, target } of table.parents) {
      place[via] = random.chance(table.parents.length > 1 || table.shared ? 0.75 : 0.96) ? this.#anyKey(target) : null;
    }
    for (const { via, target } of table.claims) place[via] = random.chance(0.8) ? this.#anyKey(target) : null;
    // A replay can tell what a cascade reached only if rows name parents that exist, as a foreign key ensures.
    const parent = has.cascades && hasReplays(has) ? linksOf(account, table, place).parent : undefined;
    if (parent && !this.#liveRow(parent.id)) for (const { via } of table.parents) place[via] = null;
    return place;
  }

  /** A place that some rule matches. It names a missing parent only if nothing else will do. */
  #placed(account: string, table: Table): Values {
    const place = this.#anyPlace(account, table);
    if (!matchesNothing(table, linksOf(account, table, place))) return place;
    if (table.hasStore) return { ...place, store_id: this.random.pick(STORES) };
    const [{ via, target }] = table.parents;
    return { ...place, kind: "a", [via]: this.#anyKey(target) };
  }

  /** An update often changes one column, so that a condition changes and its `via` does not, or the other way round. */
  #someOf(place: Values): Values {
    if (this.random.chance(0.6) || (this.has.cascades && hasReplays(this.has))) return place;
    const column = this.random.pick(Object.keys(place));
    return { [column]: place[column] };
  }

  #build(account: string, table: Table, given: Values): Row {
    const mark = `m${++this.#marks}`;
    const values: Values = {
      ...given,
      mark,
      note: given.note ?? `note of ${mark}`,
      ...(this.has.policies && { api_token: `api_token of ${mark}` }),
    };
    return { id: idOf(account, table, values.id), account, table, values, links: linksOf(account, table, values) };
  }

  #mayCreate(id: string) {
    const slot = this.#slots.get(id);
    if (slot === undefined) return true;
    if (slot.removed === undefined || slot.removed.isInvalid) return false;
    // A create that overtakes the truncate stands in for it, so even the children since then are of the old life.
    return this.has.reuse || !(this.has.by_key && slot.removed.op === "t" ? this.#named.has(id) : slot.wasNamed);
  }

  #insert(account: string, table: Table, key: Value) {
    if (!this.#mayCreate(idOf(account, table, key))) {
      // Otherwise the table would run out of keys.
      const keys = this.#keys.get(table);
      keys[keys.indexOf(Number(/\d+(?= ?$)/.exec(String(key))[0]))] = ++this.#lastKey;
      return;
    }
    this.log.begin();
    const row = this.#build(account, table, { id: key, ...this.#anyPlace(account, table) });
    this.#write({ op: "c", row, isInvalid: this.#drawInvalid() });
  }

  /** Left to chance, few keys would be used again while something still names them. */
  #reuseKey() {
    const gone = [...this.#slots.values()].filter(({ removed, wasNamed }) => removed && wasNamed && !removed.isInvalid);
    const { account, table, values } = this.random.pick(gone)?.written.row ?? {};
    if (values !== undefined) this.#insert(account, table, values.id);
  }

  #update(old: Row, changes: Values) {
    const keepsNote = this.random.chance(0.6);
    const row = this.#build(old.account, old.table, { ...old.values, ...changes, ...(!keepsNote && { note: null }) });
    const isInvalid = this.#drawInvalid();
    this.log.begin();
    this.#write({ op: "u", row, isInvalid, omitted: isInvalid ? undefined : this.#omittedFrom(row, old) });
  }

  #drawInvalid() {
    return this.has.invalid && this.random.chance(0.12);
  }

  #omittedFrom({ table, values }: Row, old: Row): Change["omitted"] {
    if (!this.has.toast) return undefined;
    const large = this.has.toast_conditions && this.random.chance(0.6) ? ["note", "kind"] : ["note"];
    const columns = large.filter((column) => values[column] !== null && values[column] === old.values[column]);
    if (columns.length === 0) return undefined;
    this.tally.add("toast");
    if (columns.includes("kind") && conditionsRead(table, "kind")) this.tally.add("toast_conditions");
    return { columns, basis: this.#slots.get(old.id).written };
  }

  #delete(row: Row) {
    this.log.begin();
    // The descendants of an invalid delete are documented to outlive it.
    this.#remove("d", row, !this.has.cascades && this.#drawInvalid());
    this.#cascade(row);
  }

  /** As PostgreSQL logs a row that changes partition. */
  #deleteAndCreate(old: Row) {
    const { account, table, values } = old;
    this.log.begin();
    this.#remove("d", old);
    this.#cascade(old);
    this.log.nextStatement();
    this.#write({ op: "c", row: this.#build(account, table, { id: values.id, ...this.#anyPlace(account, table) }) });
    this.tally.add("transactions");
  }

  #cascade(parent: Row) {
    if (!this.has.cascades) return;
    const { lifeStart } = this.#slots.get(parent.id);
    for (const slot of this.#slots.values()) {
      const { row, order } = slot.written;
      const named = row.links.parent;
      if (slot.removed || named?.id !== parent.id || !named.reference.cascades || order < lifeStart) continue;
      this.#remove("cascade", row);
      this.tally.add("cascades");
      this.#cascade(row);
    }
  }

  #changeKey(old: Row) {
    const row = this.#build(old.account, old.table, { ...old.values, id: this.#anyKey(old.table) });
    if (!this.#mayCreate(row.id)) return;
    this.log.begin();
    this.#remove("d", old);
    this.#write({ op: "c", row, omitted: this.#omittedFrom(row, old) });
    this.tally.add("key_changes");
  }

  #truncate(account: string, table: Table) {
    this.log.begin();
    const entry = this.log.add({ op: "t", account, table });
    for (const [id, slot] of this.#slots) {
      if (slot.removed || slot.written.account !== account || slot.written.table !== table) continue;
      Object.assign(slot, { removed: entry, wasNamed: this.#named.has(id) });
      this.tally.add("truncates");
    }
  }

  #remove(op: "d" | "cascade", row: Row, isInvalid = false) {
    const removed = this.log.add({ op, account: row.account, table: row.table, row, isInvalid });
    Object.assign(this.#slots.get(row.id), { removed, wasNamed: this.#named.has(row.id) });
  }

  #write(change: Omit<Change, "account" | "table">) {
    const { id, account, table, links } = change.row;
    const written = this.log.add({ ...change, account, table });
    const { removed, lifeStart = -1 } = this.#slots.get(id) ?? {};
    const startsLife = removed !== undefined && removed.transaction !== written.transaction;
    this.#slots.set(id, { written, lifeStart: startsLife ? removed.order : lifeStart });
    for (const named of [links.parent, ...links.claims]) if (named) this.#named.add(named.id);
    // Whether a later cascade reaches the row must not depend on an event that cannot be read.
    if (change.isInvalid && this.has.cascades) this.snapshot(id);
  }
}
