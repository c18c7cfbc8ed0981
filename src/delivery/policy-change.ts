import type { Tables } from "../config/tables.js";
import type { LineEdit, RawLine } from "../lake/edit.js";
import { imageOf, masksIn, withImage, withMembers } from "../lake/lines.js";
import type { Amendment } from "../model/history.js";
import { filterOf } from "../policy/filter.js";
import { withholdsStores } from "../policy/masks.js";
import { isDelivered, treatmentOf } from "../policy/treatment.js";
import { type Chore, finishWithRefill } from "../state/chores.js";
import { readTablesInForce, tableFrom } from "../state/setup.js";
import type { TenantLoad } from "../state/tenant-loads.js";
import type { Shape } from "../values/shape.js";
import { rewriteHistory } from "./rewrite.js";
import type { Stores } from "./stores.js";

// From the moment of an apply, new lines follow the new policy. This chore sees to what a tenant has from before:
//
//   1. With a purge, it takes the values out of the lines in the lake.
//   2. It drops the columns that go or change their form, and does so again once the batches from before the apply have loaded.
//   3. It has the routers send the tables' rows again. That fills the columns that come.

type PolicyChore = Extract<Chore, { kind: "policy" }>;

export async function followPolicy(stores: Stores, load: TenantLoad, id: number, chore: PolicyChore): Promise<void> {
  const names = chore.tables.map(({ table }) => table);
  const tables = new Map(chore.tables.map(({ table, rules }) => [table, tableFrom(rules)]));
  const inForce = await readTablesInForce(stores.state);
  const rewrite = {
    about: { tables: names },
    edit: chore.purgesThrough === undefined ? undefined : tightening(tables),
    amendments: () => amendmentsFor(chore, inForce),
    loadedThrough: chore.through,
    tables: names,
  };
  if (await rewriteHistory(stores, load, id, rewrite))
    await finishWithRefill(stores.state, id, load.tenant.tenantId, names);
}

function tightening(tables: Tables): LineEdit {
  const texts = new WeakMap<Shape, string>();
  const masksStores = withholdsStores(tables.values());
  return (line, whole) => {
    const text = masksStores && !line.masked ? withMasks(line, whole) : whole;
    const table = tables.get(line.table);
    const image = table !== undefined && line.op === "upsert" ? imageOf(text) : undefined;
    if (table === undefined || image === undefined) return text;
    const shape = line.shapes[line.shape ?? -1];
    if (shape !== undefined && !texts.has(shape)) texts.set(shape, JSON.stringify(shape));
    const tightened = filterOf(table).tighten(image, (shape && texts.get(shape)) ?? null);
    return tightened === image ? text : withImage(text, tightened);
  };
}

function withMasks(line: RawLine, text: string): string {
  const [store, ...also] = masksIn(line);
  return withMembers(text, { store, also: line.also && also, masked: true });
}

function amendmentsFor({ tables: changes, purgesThrough }: PolicyChore, inForce: Tables): Amendment[] {
  return changes.flatMap(({ table, rules: definition, changed, endsHistory }): Amendment[] => {
    const rules = tableFrom(definition);
    const columns: Amendment = {
      kind: "columns",
      table,
      isWithheld: (column, holdsText) => !isDelivered(treatmentOf(rules, column, holdsText)),
      changed,
      purgesThrough,
    };
    // A later apply may have turned the history on again.
    return endsHistory && purgesThrough !== undefined && !inForce.get(table)?.history
      ? [columns, { kind: "history", table }]
      : [columns];
  });
}
