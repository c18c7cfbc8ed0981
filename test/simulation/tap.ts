import { Batch } from "../../src/lake/batch.js";

/** A change on its way to a tenant. A removal has no image. */
export interface Line {
  readonly tenant: string;
  readonly account: string;
  readonly table: string;
  readonly key: string;
  readonly image?: string;
}

/** Shows `see` every line as it is made, whether or not its window commits. Gives the function that ends that. */
export function tapLines(see: (line: Line) => void) {
  const { upsert, remove } = Batch.prototype;
  const tapped = (add: (row: never) => void) =>
    function (this: Batch, row: Omit<Line, "tenant">, ...rest: unknown[]) {
      see({ tenant: this.tenant.tenantId, account: row.account, table: row.table, key: row.key, image: row.image });
      return add.call(this, row, ...rest);
    };
  Object.assign(Batch.prototype, { upsert: tapped(upsert), remove: tapped(remove) });
  return () => void Object.assign(Batch.prototype, { upsert, remove });
}
