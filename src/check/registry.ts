import { FatalError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import type { RegistryQueries } from "../config/registry-queries.js";
import { type Changes, planRegistry, type RegistryPlan } from "../operations/registry-plan.js";
import { reportOf } from "../operations/registry-round.js";
import { type QueriedRegistry, readQueries } from "../registry/query/read.js";
import { openScratchState } from "../state/open.js";
import { lookAtState } from "./look.js";

const ROWS_NAMED = 5;

/** Runs the queries and imports nothing. Throws if they fail, or if a row would be refused. */
export async function probeRegistry(config: Config, queries: RegistryQueries, stateAnswers: boolean): Promise<string> {
  const queried = await readQueries(queries);
  const plan =
    (stateAnswers && (await lookAtState(config, async ({ state }) => state && planRegistry(config, state, queried)))) ||
    (await planOnEmptyState(config, queried));
  const { refused, overruled, rows } = reportOf(plan.leftOut);
  const counts = (what: string, { added, updated }: Changes<unknown>): string =>
    `add ${added} ${what}(s) and update ${updated}`;
  const summary = [
    `${stateAnswers ? "a run" : "on an empty state, a run"} would ${counts("tenant", plan.tenants)}, and ${counts("mapping", plan.mappings)}`,
    ...(overruled > 0 ? [`commands overrule ${overruled} row(s)`] : []),
  ].join("; ");
  if (refused === 0) return summary;
  const named = rows.slice(0, Math.min(refused, ROWS_NAMED)).map(({ row, reason }) => `${row}: ${reason}`);
  const which = refused > ROWS_NAMED ? `. The first ${ROWS_NAMED}` : "";
  throw new FatalError(`${summary}; it would refuse ${refused} row(s)${which}: ${named.join(" ")}`);
}

async function planOnEmptyState(config: Config, queried: QueriedRegistry): Promise<RegistryPlan> {
  const scratch = await openScratchState();
  return planRegistry(config, scratch, queried).finally(() => scratch.close());
}
