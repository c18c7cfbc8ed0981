import { UsageError } from "../base/errors.js";
import { saveChanges } from "../router/setup.js";
import { readChanges } from "../router/setup-changes.js";
import { audit } from "../state/audit.js";
import { readOpenIntents } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { type ConfigChanges, summarize } from "./config-changes.js";
import type { Control } from "./control.js";

export interface AppliedConfig extends ConfigChanges {
  /** What becomes of a row's earlier lines in the lake of a tenant that loses it. */
  readonly history: "keep" | "purge";
}

/** Makes the configuration's rules the ones in force, in one transaction. The routers then move the rows. */
export function applyConfig(
  { config, state, actor }: Control,
  history: AppliedConfig["history"],
): Promise<AppliedConfig> {
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    // Each change has its own choice of history, and a row that both move could follow only one.
    if ((await readOpenIntents(sql)).some(({ intent }) => intent.kind === "change_rules")) {
      throw new UsageError(
        'An earlier change of rules is still being carried out. Wait until "tenant-cdc status" no longer shows it. ' +
          'If no pipeline is running, finish it with "tenant-cdc run --once" and the configuration that was applied.',
      );
    }
    const changes = await readChanges(sql, config, true);
    const applied = { ...summarize(changes, config), history };
    await saveChanges(sql, changes, history === "purge");
    if (changes.length > 0) await audit(sql, actor, "config apply", applied);
    return applied;
  });
}
