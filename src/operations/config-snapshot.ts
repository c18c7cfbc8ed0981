import { existsSync } from "node:fs";
import { FatalError, messageOf } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { migrate } from "../state/migrations.js";
import { openScratchState, stateFile } from "../state/open.js";
import type { Sql, State } from "../state/sql.js";

/** Opens the state without creating or migrating it. One that was never set up reads as an empty one. */
export async function openStateToRead(config: Pick<Config, "data_dir" | "state">): Promise<State> {
  if (config.state === undefined && !existsSync(stateFile(config))) return openScratchState();
  let state: State | undefined;
  try {
    state =
      config.state === undefined
        ? await (await import("../state/sqlite.js")).openSqlite(stateFile(config))
        : (await import("../state/postgres.js")).openPostgres(config.state);
    // A migration writes only in a transaction, and a current state needs none.
    await migrate({ ...state, transaction: refuseMigration });
    return state;
  } catch (error) {
    await state?.close();
    if (error instanceof FatalError) throw error;
    throw new FatalError(`Cannot read the state: ${messageOf(error)}. "tenant-cdc check" says how to mend that.`);
  }
}

function refuseMigration(): Promise<never> {
  const cause = "The state is empty or has an earlier release's format, and a plan writes nothing.";
  const next = 'Back it up, run "tenant-cdc status" to bring it up to date, and plan again.';
  return Promise.reject(new FatalError(`${cause} ${next}`));
}

/** Reads the state as it is at one moment, and holds up no writer. Nothing else may use `state` meanwhile. */
export async function inSnapshot<T>(state: State, read: (sql: Sql) => Promise<T>): Promise<T> {
  if (state.dialect === "postgres") {
    return state.transaction(async (sql) => {
      await sql.run("set transaction isolation level repeatable read, read only");
      return read(sql);
    });
  }
  // SQLite's `transaction` would take the write lock.
  await state.all("begin");
  return read(state).finally(() => state.all("rollback"));
}
