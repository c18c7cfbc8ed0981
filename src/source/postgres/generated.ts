import { codeOf } from "../../base/errors.js";
import type { Column } from "./catalog.js";
import { identifier } from "./identity.js";
import type { Layout } from "./layout.js";
import { UNCHANGED, type Value } from "./pgoutput.js";
import type { Session } from "./session.js";

// The log lacks generated columns. Reading them from the table would give a later version's values, which may be another
// tenant's. But their expressions are immutable, so the server can work them out again from the values that were logged.

/** A row whose values so far are the logged ones. */
export interface Incomplete {
  readonly values: Value[];
  /** Set if a generated value may have changed, and could not be worked out. The row must then be read from its table. */
  isStale: boolean;
}

/** An expression, or a type, that no longer fits a value that was logged before the table was altered. */
const MISFIT = /^(22|23|42|P0)/;

/** Adds the generated values to rows of one layout. */
export async function addGenerated(session: Session, layout: Layout, rows: readonly Incomplete[]): Promise<void> {
  for (const column of layout.generated) {
    const place = layout.columns.indexOf(column);
    const inputs = (column.inputs ?? []).map((name) => layout.columns.findIndex((one) => one.name === name));
    const known: Incomplete[] = [];
    for (const row of rows) {
      row.values[place] = UNCHANGED;
      if (inputs.every((input) => typeof row.values[input] !== "symbol")) known.push(row);
      else if (inputs.some((input) => row.values[input] !== UNCHANGED)) row.isStale = true;
    }
    if (known.length === 0) continue;
    const lists = inputs.map((input) => known.map(({ values }) => values[input]));
    const results = await session.texts(queryOf(layout, column), [known.length, ...lists]).catch((error: unknown) => {
      if (!MISFIT.test(codeOf(error) ?? "")) throw error;
    });
    for (const [at, row] of known.entries()) {
      if (results === undefined) row.isStale = true;
      else row.values[place] = results[at]?.[0] ?? null;
    }
  }
}

/** Takes the number of rows, and then a list of texts for each input. */
function queryOf({ definition }: Layout, { expression, inputs, cast }: Column): string {
  const names = inputs ?? [];
  const lists = names.map((_, at) => `, unnest($${at + 2}::text[])`).join("");
  const typed = names.map((name, at) => {
    const type = definition.columns.find((one) => one.name === name)?.cast;
    return `sent.v${at}::${type} as ${identifier(name)}`;
  });
  return `select (select (${expression})::${cast} from (select ${typed}) typed)
    from rows from (generate_series(1, $1::int)${lists}) sent(place${names.map((_, at) => `, v${at}`).join("")})
    order by sent.place`;
}
