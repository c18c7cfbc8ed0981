import { UsageError } from "../base/errors.js";
import { postgresUrl } from "../config/fields.js";
import type { Control } from "../operations/control.js";
import { audit } from "../state/audit.js";
import { copyState } from "../state/copy.js";
import { markMoved, openState, stateFile } from "../state/open.js";
import { lockDataFolder } from "./data-folder.js";

export interface MovedState {
  readonly records: number;
  readonly former_file: string;
}

/** Two live copies of one state would each load the same warehouses, so the embedded one is closed for good. */
export async function moveState({ config, state, actor }: Control, url: string): Promise<MovedState> {
  if (config.state !== undefined) {
    throw new UsageError(
      "The configuration has a PostgreSQL state already. To copy the embedded one, take state out until that is done.",
    );
  }
  const problem = postgresUrl.safeParse(url).error?.issues[0];
  if (problem !== undefined) throw new UsageError(`The URL: ${problem.message}.`);
  const unlock = await lockDataFolder(config.data_dir);
  try {
    const target = await openState({ ...config, state: url });
    const copy = state.transaction(async (sql) => {
      await audit(sql, actor, "state copy", {});
      const records = await copyState(sql, target);
      markMoved(config);
      return records;
    });
    return { records: await copy.finally(() => target.close()), former_file: stateFile(config) };
  } finally {
    unlock();
  }
}
