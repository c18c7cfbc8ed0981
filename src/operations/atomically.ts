import type { Sql, State } from "../state/sql.js";
import type { Control } from "./control.js";

/** Runs `work` in a transaction, which is rolled back unless its result `isKept`. Inside `atomically`, the outer one alone decides that. */
export async function tentatively<T>(
  state: State,
  work: (sql: Sql) => Promise<T>,
  isKept: (result: T) => boolean,
): Promise<T> {
  const rollBack = new Error("the transaction is not kept");
  let dropped: { readonly result: T } | undefined;
  try {
    return await state.transaction(async (sql) => {
      const result = await work(sql);
      if (isKept(result)) return result;
      dropped = { result };
      throw rollBack;
    });
  } catch (error) {
    if (error === rollBack && dropped !== undefined) return dropped.result;
    throw error;
  }
}

/**
 * Runs operations in one transaction. A dry run rolls it back, so a preview has the very checks and counts of the
 * change itself. `work` must do no I/O but on the state.
 */
export function atomically<T>(
  control: Control,
  { dryRun }: { readonly dryRun: boolean },
  work: (control: Control) => Promise<T>,
): Promise<T> {
  return tentatively(
    control.state,
    (sql) => work({ ...control, state: stateWithin(sql) }),
    () => !dryRun,
  );
}

function stateWithin(sql: Sql): State {
  const unfit = (): Promise<never> => Promise.reject(new Error("a transaction cannot compact or close the state"));
  return {
    dialect: sql.dialect,
    all: sql.all.bind(sql),
    tuples: sql.tuples.bind(sql),
    run: sql.run.bind(sql),
    insert: sql.insert.bind(sql),
    transaction: (inner) => inner(sql),
    compact: unfit,
    close: unfit,
  };
}
