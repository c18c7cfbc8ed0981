import { interruptRouters } from "../state/meta.js";
import type { Sql, State } from "../state/sql.js";
import { tentatively } from "./atomically.js";

/** Up to this many lines, nearly all of a plan's time goes on reading the registries. */
const FEW_LINES = 100;

interface Plan {
  readonly changes: readonly unknown[];
}

interface Import<P> {
  readonly lines: number;
  readonly dryRun: boolean;
  /** Throws if the lines are refused. */
  readonly plan: (sql: Sql) => Promise<P>;
  /** Gets a plan that was made in the same transaction, and gives the revision. */
  readonly write: (sql: Sql, plan: P) => Promise<number>;
}

type Done<P> = P & { readonly revision: number | null };

/**
 * Carries out an import of either registry. The routers wait while its transaction plans, so a long file is first planned outside, as
 * it may be refused or change nothing. A short one is planned only once.
 */
export async function runImport<P extends Plan>(
  state: State,
  { lines, dryRun, plan, write }: Import<P>,
): Promise<Done<P>> {
  if (dryRun || lines > FEW_LINES) {
    const planned = await plan(state);
    if (dryRun || planned.changes.length === 0) return { ...planned, revision: null };
  }
  const apply = async (sql: Sql): Promise<Done<P>> => {
    await interruptRouters(sql);
    const planned = await plan(sql);
    return { ...planned, revision: planned.changes.length === 0 ? null : await write(sql, planned) };
  };
  // An import that changes nothing must not cost the routers their windows.
  return tentatively(state, apply, ({ revision }) => revision !== null);
}
