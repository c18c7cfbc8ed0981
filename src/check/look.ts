import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { codeOf, FatalError, messageOf } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { migrate } from "../state/migrations.js";
import { stateFile } from "../state/open.js";
import type { State } from "../state/sql.js";
import { connectionAdvice } from "./advice.js";

class WouldWrite extends Error {}

function refuse(): Promise<never> {
  return Promise.reject(new WouldWrite("the state is open only to be read"));
}

export interface Look {
  /** Undefined for an embedded state that has no file yet. */
  readonly database: State | undefined;
  /** The same, if it holds a state of this release's format. */
  readonly state: State | undefined;
}

/** Reads the state without creating, migrating or changing it. */
export async function lookAtState<T>(config: Config, use: (look: Look) => Promise<T>): Promise<T> {
  let opened: State | undefined;
  let look: Look;
  try {
    opened = await open(config);
    const database = opened && { ...opened, run: refuse, insert: refuse, transaction: refuse, compact: refuse };
    look = { database, state: database && (await isCurrent(database)) ? database : undefined };
  } catch (error) {
    await opened?.close();
    if (error instanceof FatalError) throw error;
    const next =
      config.state === undefined
        ? `Check that this user may read ${stateFile(config)}. If it is damaged, restore it from a backup.`
        : connectionAdvice(codeOf(error), messageOf(error), "state");
    throw new FatalError(`Cannot read the state: ${messageOf(error)}. ${next}`);
  }
  return use(look).finally(() => opened?.close());
}

async function open(config: Config): Promise<State | undefined> {
  if (config.state !== undefined) return (await import("../state/postgres.js")).openPostgres(config.state);
  const file = stateFile(config);
  if (!existsSync(file)) return undefined;
  // Even a reader makes SQLite's -wal and -shm files and writes to the second, unless it is told not to.
  const mode = !existsSync(`${file}-wal`) ? "immutable=1" : `mode=ro&readonly_shm=${Number(existsSync(`${file}-shm`))}`;
  return (await import("../state/sqlite.js")).openSqlite(`${pathToFileURL(file).href}?${mode}`);
}

/** Migrating a current state writes nothing, and refuses a later release's. */
async function isCurrent(database: State): Promise<boolean> {
  try {
    await migrate(database);
    return true;
  } catch (error) {
    if (error instanceof WouldWrite) return false;
    throw error;
  }
}
