import { audit } from "../state/audit.js";
import { groupHeld } from "../state/held.js";
import { addIntent } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { type Control, isoTime, requireSource, selectSources } from "./control.js";

interface NewGeneration {
  readonly account: string | null;
  readonly since: string | null;
  readonly events: number;
}

/** Accepts restarted positions, for each account that has regressed events, from the earliest one's commit time. */
export function startGeneration({ config, state, actor }: Control, source: string): Promise<NewGeneration[]> {
  requireSource(config, source);
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    const started: NewGeneration[] = [];
    for (const { id: sourceId } of await selectSources(sql, config, source)) {
      const groups = await groupHeld(sql, { sourceId, parked: false, unfolded: true, reasons: ["position_regressed"] });
      for (const { account, earliest_commit: since, events } of groups) {
        if (account === null || since === null) continue;
        await addIntent(sql, sourceId, { kind: "new_generation", account, since });
        started.push({ account: account || null, since: isoTime(since), events });
      }
    }
    if (started.length > 0) await audit(sql, actor, "sources new-generation", { source, started });
    return started;
  });
}
