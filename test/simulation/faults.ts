import type { Lake } from "../../src/lake/lake.js";
import type { Sql, State } from "../../src/state/sql.js";
import type { Warehouse } from "../../src/warehouse/warehouse.js";
import { Random } from "./random.js";

export class Injected extends Error {}

/**
 * Fails durable steps: before they happen, inside a transaction, or after they have happened, so that only the answer
 * is lost. After a crash every step fails, so that no error handler gets to do anything, until `restart`.
 */
export class Faults {
  rate = 0;
  injected = 0;
  /** A tenant whose warehouse is down. */
  broken: string | undefined;
  #crashed = false;
  readonly #putRandoms = new Map<string, Random>();
  readonly #salt: number;

  constructor(private readonly random: Random) {
    this.#salt = random.between(0, 2 ** 30);
  }

  restart() {
    this.#crashed = false;
  }

  #maybeFail(where: string, share: number, random = this.random) {
    if (this.#crashed) throw new Injected(`crashed before ${where}`);
    if (this.rate === 0 || !random.chance(this.rate * share)) return;
    this.injected++;
    this.#crashed = random === this.random && random.chance(0.5);
    throw new Injected(where);
  }

  async #around<T>(what: string, step: () => Promise<T>, random?: Random) {
    this.#maybeFail(what, 1, random);
    const result = await step();
    this.#maybeFail(`the answer of ${what}`, 1, random);
    return result;
  }

  state(state: State): State {
    const inside = (sql: Sql): Sql => ({
      dialect: sql.dialect,
      all: (text, parameters) => sql.all(text, parameters),
      tuples: (text, parameters) => sql.tuples(text, parameters),
      run: async (text, parameters) => {
        this.#maybeFail(text, 0.1);
        return sql.run(text, parameters);
      },
      insert: async (table, rows, onConflict) => {
        this.#maybeFail(`insert into ${table.name}`, 0.1);
        return sql.insert(table, rows, onConflict);
      },
    });
    return {
      ...state,
      run: (text, parameters) => this.#around(text, () => state.run(text, parameters)),
      transaction: (work) => this.#around("a commit", () => state.transaction((sql) => work(inside(sql)))),
    };
  }

  lake(lake: Lake): Lake {
    return {
      put: (path, bytes) => this.#around("a put", () => lake.put(path, bytes), this.#randomFor(path)),
      get: (path) => this.#around("a get", () => lake.get(path)),
      remove: (paths) => this.#around("a remove", () => lake.remove(paths)),
      putFile: (path, file) => lake.putFile(path, file),
      list: (prefix) => lake.list(prefix),
      removeUnfinished: (prefix) => lake.removeUnfinished(prefix),
      locate: (path) => lake.locate(path),
      close: () => lake.close(),
    };
  }

  /** A window's objects are written side by side, in no fixed order, so each tenant's draw from their own generator. */
  #randomFor(path: string) {
    const tenant = /tenant_id=t(\d+)/.exec(path)[1];
    if (!this.#putRandoms.has(tenant)) this.#putRandoms.set(tenant, new Random(this.#salt + Number(tenant)));
    return this.#putRandoms.get(tenant);
  }

  warehouse(warehouse: Warehouse): Warehouse {
    const guarded =
      (method: "load" | "ledger" | "clear" | "drop" | "snapshot") =>
      async (target, ...rest) => {
        if (target.tenant.tenantId === this.broken) throw new Injected("the warehouse is down");
        return this.#around(`a ${method}`, () => warehouse[method](target, ...rest));
      };
    return {
      load: guarded("load"),
      ledger: guarded("ledger"),
      clear: guarded("clear"),
      drop: guarded("drop"),
      snapshot: guarded("snapshot"),
    } as Warehouse;
  }
}
