import type { Control } from "./control.js";

/**
 * Runs operations in one transaction. A dry run rolls it back, so a preview has the very checks and counts of the
 * change itself. `work` must do no I/O but on the state.
 */
export async function atomically<T>(
  control: Control,
  { dryRun }: { readonly dryRun: boolean },
  work: (control: Control) => Promise<T>,
): Promise<T> {
  const rollBack = new Error("a dry run ends in a rollback");
  let rehearsed: { readonly result: T } | undefined;
  try {
    return await control.state.transaction(async (sql) => {
      const unfit = (): Promise<never> => Promise.reject(new Error("a transaction cannot compact or close the state"));
      const result = await work({
        ...control,
        state: {
          dialect: sql.dialect,
          all: sql.all.bind(sql),
          tuples: sql.tuples.bind(sql),
          run: sql.run.bind(sql),
          insert: sql.insert.bind(sql),
          transaction: (inner) => inner(sql),
          compact: unfit,
          close: unfit,
        },
      });
      if (!dryRun) return result;
      rehearsed = { result };
      throw rollBack;
    });
  } catch (error) {
    if (error === rollBack && rehearsed !== undefined) return rehearsed.result;
    throw error;
  }
}
