import { Random } from "../../../src/example/random.js";
import { noCounts } from "../../../src/rows/catalog.js";
import { bump, create, item, order, remove, update } from "../../support/events.js";

type Family = { id: number; tenant: string; moves: boolean; total: number; hasBump: boolean };

/** Makes events, and keeps a model of the tables and counts that they must end in. A tenant's store has its name. */
export class Traffic {
  readonly counts = noCounts();
  readonly #families: Family[] = [];
  readonly #random = new Random("traffic");
  #lastOrder: object | undefined;

  constructor(readonly tenants: readonly string[]) {}

  /** A new order for each tenant, after its children. Then updates, moves, deletes, a repeat and a bad message. */
  round() {
    const random = this.#random;
    const [children, orders]: object[][] = [[], []];
    for (const tenant of this.tenants) {
      const family = { id: this.#families.length, tenant, moves: random.chance(0.5), total: 0, hasBump: true };
      const { id } = family;
      this.#families.push(family);
      children.push(create("item_bumps", bump(`b${id}`, `i${id}`)), create("items", item(`i${id}`, `o${id}`)));
      orders.push(create("orders", orderOf(family)));
    }
    const changes = this.tenants.map(() => this.#change(random.pick(this.#families)));
    const repeats = this.#lastOrder ? [this.#lastOrder] : [];
    this.#lastOrder = orders[0];
    const events = [...children, ...repeats, "not an event", ...orders, ...changes];
    this.counts.received += events.length;
    this.counts.routed += children.length + orders.length + changes.length;
    this.counts.duplicate += repeats.length;
    this.counts.quarantined++;
    return events;
  }

  #change(family: Family) {
    if (family.hasBump && this.#random.chance(0.25)) {
      family.hasBump = false;
      return remove("item_bumps", { bump_guid: `b${family.id}` });
    }
    family.total++;
    if (family.moves) family.tenant = this.#random.pick(this.tenants);
    return update("orders", orderOf(family));
  }

  /** Each table's rows, sorted, with their values joined by spaces. */
  tablesOf(tenant: string) {
    const own = this.#families.filter((family) => family.tenant === tenant);
    return {
      orders: own.map((family) => Object.values(orderOf(family)).join(" ")).sort(),
      items: own.map(({ id }) => `i${id} o${id}`).sort(),
      item_bumps: own.flatMap(({ id, hasBump }) => (hasBump ? `b${id} i${id}` : [])).sort(),
    };
  }
}

export const COLUMNS = {
  orders: "order_guid, store_guid, total, note",
  items: "item_guid, order_guid",
  item_bumps: "bump_guid, item_guid",
};

function orderOf({ id, tenant, moves, total }: Family) {
  return order(`o${id}`, tenant, { total, note: moves ? "moves" : `only for ${tenant}.` });
}
