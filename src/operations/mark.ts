import pRetry from "p-retry";
import { messageOf } from "../base/errors.js";
import type { Lake } from "../lake/lake.js";
import { openLake } from "../lake/open.js";
import { BehindMark, Comparison, isBehind, type Loss } from "../restore/mark.js";
import { audit } from "../state/audit.js";
import { makeDataFolder } from "../state/open.js";
import type { Control } from "./control.js";

const RETRIES = { retries: 3, minTimeout: 250, factor: 3, maxRetryTime: 10_000 } as const;

export async function withLake<T>({ config }: Control, work: (lake: Lake) => Promise<T>): Promise<T> {
  // With a PostgreSQL state this may be the first write to the data folder, which must be private.
  if (config.lake.url.startsWith(config.data_dir)) makeDataFolder(config.data_dir);
  const lake = await openLake(config.lake);
  return work(lake).finally(() => lake.close());
}

/**
 * Marks a change of the registries that has just been committed, as the state may be restored before any router sees
 * it. The change stands whatever happens here, so a fault is given as a warning to show, and not thrown.
 */
export async function markChange(control: Control): Promise<string | null> {
  const record = async (lake: Lake): Promise<string | null> => {
    const comparison = await Comparison.read(control.state, lake);
    await comparison.record();
    return isBehind(comparison) ? new BehindMark(comparison).message : null;
  };
  return pRetry(() => withLake(control, record), RETRIES).catch(
    (error: unknown): string =>
      `The change is saved, but its mark is not in the lake: ${messageOf(error)}. Nothing is routed until it ` +
      'is. A run writes it, and so does "tenant-cdc mappings confirm". If the state is restored before then, repeat the change.',
  );
}

export interface Confirmation extends Loss {
  /** Whether routing and loading go on. */
  readonly confirmed: boolean;
}

/** Compares the registries with their mark. With `overrule`, they count as right even where they differ. */
export function confirmRegistries(
  control: Control,
  { overrule }: { readonly overrule: boolean },
): Promise<Confirmation> {
  return withLake(control, async (lake) => {
    const comparison = await Comparison.read(control.state, lake);
    const { lost, damaged } = comparison;
    if (overrule && isBehind(comparison)) {
      // First, since nothing else remembers what was lost once the mark is gone.
      await audit(control.state, control.actor, "mappings confirm", { lost, damaged });
      await comparison.overrule();
    } else await comparison.record();
    return { lost, damaged, confirmed: overrule || !isBehind(comparison) };
  });
}
