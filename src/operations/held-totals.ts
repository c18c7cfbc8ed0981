import type { Cause } from "../rows/catalog.js";
import { readCauses } from "../state/catalog.js";
import { readSources, sourceIdOf } from "../state/sources.js";
import type { Control } from "./control.js";

export interface HeldTotal {
  readonly source: string;
  readonly reason: Cause["reason"];
  events: number;
}

/** Held events by the reason at their root. Counts every cause, where `status` lists only the largest. */
export async function readHeldTotals({ state }: Pick<Control, "state">): Promise<HeldTotal[]> {
  const causes = await readCauses(state);
  const sources = await readSources(state);
  const totals = new Map<string, HeldTotal>();
  for (const { id, reason, events } of causes) {
    const source = sources[sourceIdOf(id)]?.name ?? "";
    const total = totals.get(`${source} ${reason}`) ?? { source, reason, events: 0 };
    total.events += events;
    totals.set(`${source} ${reason}`, total);
  }
  return [...totals.values()];
}
