import type { Verdict } from "../registry/query/verdicts.js";
import { one, type Sql } from "./sql.js";

/** How the last round of the registry queries went. It holds no time, so that a round like the last writes nothing. */
export interface RegistryReport {
  /** Why it failed. The other fields are then those of the last round that did not. */
  readonly error: string | null;
  readonly refused: number;
  readonly overruled: number;
  /** The first hundred of each. */
  readonly rows: readonly Verdict[];
}

async function readText(sql: Sql): Promise<string | null> {
  return (await one<{ report: string | null }>(sql, "select registry_report as report from meta"))?.report ?? null;
}

export async function readRegistryReport(sql: Sql): Promise<RegistryReport | null> {
  return JSON.parse((await readText(sql)) ?? "null");
}

/** False, with nothing written, if the state has this report already. */
export async function saveRegistryReport(sql: Sql, report: RegistryReport | null): Promise<boolean> {
  const text = report && JSON.stringify(report);
  if (text === (await readText(sql))) return false;
  await sql.run("update meta set registry_report = ?", [text]);
  return true;
}
