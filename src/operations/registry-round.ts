import { hash } from "node:crypto";
import { messageOf } from "../base/errors.js";
import type { QueriedRegistry } from "../registry/query/read.js";
import type { Verdict } from "../registry/query/verdicts.js";
import { audit } from "../state/audit.js";
import { interruptRouters, nextRevision, readMeta } from "../state/meta.js";
import { type RegistryReport, readRegistryReport, saveRegistryReport } from "../state/registry-report.js";
import type { Sql } from "../state/sql.js";
import type { Control } from "./control.js";
import { writeMappings } from "./mappings.js";
import { planRegistry, REGISTRY_IMPORT, type RegistryPlan } from "./registry-plan.js";
import { writeRegistrations } from "./tenants.js";

const ROWS_REPORTED = 100;
const ATTEMPTS = 5;

type Counts = Readonly<Record<"added" | "updated", number>>;

export interface Round {
  readonly report: RegistryReport;
  /** Whether the report differs from the last. */
  readonly isNews: boolean;
  /** Null if the registries stayed as they were. */
  readonly imported: { readonly revision: number; readonly tenants: Counts; readonly mappings: Counts } | null;
  /** Set if a round with the same rows and revision must end the same way, and so need not judge them. */
  readonly basis?: string;
}

interface RoundOptions {
  readonly stop?: AbortSignal;
  /** This process's previous round. */
  readonly last?: Round;
}

/** The registries changed while the queries ran, perhaps by another process's round that saw a later snapshot. */
class Overtaken extends Error {}

/**
 * Imports the rows that `read` gives, in one transaction. A failure changes nothing but the report. It is thrown only
 * if `stop` has fired, or the report cannot be saved either.
 */
export async function runRound(
  control: Control,
  read: () => Promise<QueriedRegistry>,
  { stop, last }: RoundOptions = {},
): Promise<Round> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await importRows(control, read, last);
    } catch (error) {
      stop?.throwIfAborted();
      if (error instanceof Overtaken && attempt < ATTEMPTS) continue;
      const report = { ...((await readRegistryReport(control.state)) ?? reportOf([])), error: messageOf(error) };
      return { report, isNews: await saveRegistryReport(control.state, report), imported: null };
    }
  }
}

async function importRows(
  { config, state, actor }: Control,
  read: () => Promise<QueriedRegistry>,
  last: Round | undefined,
): Promise<Round> {
  const { revision: readAt } = await readMeta(state);
  const requireCurrent = async (sql: Sql): Promise<void> => {
    if ((await readMeta(sql)).revision === readAt) return;
    throw new Overtaken("The mappings kept changing while the queries ran. The next round tries again.");
  };
  const finish = async (sql: Sql, plan: RegistryPlan, imported: Round["imported"]): Promise<Round> => {
    const report = reportOf(plan.leftOut);
    return { report, isNews: await saveRegistryReport(sql, report), imported };
  };
  const queried = await read();
  const basis = basisOf(queried, readAt);
  if (basis !== undefined && basis === last?.basis)
    return { ...last, isNews: await saveRegistryReport(state, last.report) };
  const planned = await planRegistry(config, state, queried);
  await requireCurrent(state);
  if (changesNothing(planned)) {
    const round = await finish(state, planned, null);
    // A refusal can end with no new revision, as when a purge is done.
    return round.report.refused > 0 ? round : { ...round, basis };
  }

  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    await requireCurrent(sql);
    // A router may have given a tenant its first batch since, which some rules depend on.
    const plan = await planRegistry(config, sql, queried);
    if (changesNothing(plan)) return finish(sql, plan, null);
    const { records: registrations, ...tenants } = plan.tenants;
    const { records: proposals, ...mappings } = plan.mappings;
    const revision = await nextRevision(sql);
    await writeRegistrations(sql, registrations, revision);
    await writeMappings(sql, proposals, revision);
    await audit(sql, actor, REGISTRY_IMPORT, { revision, tenants, mappings });
    return finish(sql, plan, { revision, tenants, mappings });
  });
}

function basisOf({ tenants, mappings }: QueriedRegistry, revision: number): string | undefined {
  // How a padded store is mapped depends on the events that are held.
  const padded = mappings.lines.some(({ padded_store }) => padded_store !== undefined);
  if (padded || tenants.unreadable.length + mappings.unreadable.length > 0) return undefined;
  const rows = [...tenants.lines, ...mappings.lines].map(({ origin }) => origin).join("\n");
  return `${revision} ${hash("sha256", rows)}`;
}

function changesNothing({ tenants, mappings }: RegistryPlan): boolean {
  return tenants.records.length + mappings.records.length === 0;
}

export function reportOf(leftOut: readonly Verdict[]): RegistryReport {
  const refused = leftOut.filter(({ outcome }) => outcome === "refused");
  const overruled = leftOut.filter(({ outcome }) => outcome === "overruled");
  const rows = [...refused.slice(0, ROWS_REPORTED), ...overruled.slice(0, ROWS_REPORTED)];
  return { error: null, refused: refused.length, overruled: overruled.length, rows };
}
