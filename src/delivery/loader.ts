import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { failedPath } from "../lake/paths.js";
import { type BatchRecord, markLoaded } from "../state/batches.js";
import { addChore, readChores, requestRebuild, requestRefill } from "../state/chores.js";
import { recordFailedRows } from "../state/failed-rows.js";
import { interruptRouters } from "../state/meta.js";
import { readRegistrations } from "../state/registries.js";
import type { State } from "../state/sql.js";
import {
  clearFailure,
  markCleared,
  markExported,
  markOutlined,
  markSwapped,
  readLoad,
  recordFailure,
  type TenantLoad,
} from "../state/tenant-loads.js";
import { needsRefill } from "../warehouse/catalog.js";
import { loadBesideBatches } from "./beside.js";
import { collapse, readGroup } from "./changes.js";
import { doChore } from "./chores.js";
import type { Destination, Destinations } from "./destinations.js";
import { exportUnlessOvertaken, storesOf } from "./export.js";
import { FAILURE_FILE, type Stage, writeFailedRows, writeFailure } from "./failed-packages.js";
import { refillHistory } from "./history-refill.js";
import { removeLeavers } from "./leavers.js";
import { checkLedger, LedgerMismatch } from "./ledger.js";
import { emptyArea } from "./objects.js";
import type { KnownTables } from "./outlines.js";

const MAX_BACKOFF_MS = 60_000;

export interface LoaderOptions {
  readonly state: State;
  readonly stateId: string;
  readonly destinations: Destinations;
  readonly exportEveryMs: number | undefined;
  readonly log: Log;
  readonly now: () => number;
}

interface Failure {
  readonly error: unknown;
  /** Set if the error is that warehouse's. */
  readonly warehouse: string | undefined;
}

/** Drains one tenant: a group of its waiting batches, then its chores. Gives what blocked it, if anything did. */
export async function drainTenant(options: LoaderOptions, tenantId: string): Promise<Failure | undefined> {
  const load = await readLoad(options.state, tenantId);
  return load && new Drain(options, load).run();
}

class Drain {
  readonly #tenantId: string;
  #stage: Stage = "load";
  #batches: readonly BatchRecord[] = [];
  #warehouse: string | undefined;
  #destination: Destination | undefined;

  constructor(
    private readonly options: LoaderOptions,
    private readonly load: TenantLoad,
  ) {
    this.#tenantId = load.tenant.tenantId;
  }

  async run(): Promise<Failure | undefined> {
    const failures: Failure[] = [];
    // A purge goes ahead even while the warehouse fails.
    for (const step of [(): Promise<void> => this.#load(), (): Promise<void> => this.#doChores()]) {
      await step().catch(async (error: unknown) => {
        const warehouse = this.#stage === "load" || this.#stage === "clear" ? this.#warehouse : undefined;
        if (failures.push({ error, warehouse }) === 1) await this.#fail(error);
        if (warehouse !== undefined && !(error instanceof LedgerMismatch)) await this.#removeLeavers();
      });
    }
    if (failures.length === 0 && this.load.attempts > 0) await clearFailure(this.options.state, this.#tenantId);
    return failures[0];
  }

  async #load(): Promise<void> {
    const { state, destinations, exportEveryMs, now } = this.options;
    const { load } = this;
    const [registration] = await readRegistrations(state, this.#tenantId);
    if (!registration?.active || load.paused || load.erased) return;
    await destinations.mark?.require(state);
    this.#batches = await readGroup(state, this.#tenantId, load.loaded_sequence);
    this.#warehouse = registration.warehouse;
    const destination = await destinations.at(load.tenant, registration);
    this.#destination = destination;
    const known = await destinations.outlines.read(state);
    if (load.must_clear) {
      this.#stage = "clear";
      await destination.warehouse.clear(destination.target);
      await this.#removeLeavers();
      await emptyArea(destinations.lake, load.tenant, "failed");
      if (!(await refillHistory(this.options, load, destination))) return;
      if (!(await markCleared(state, this.#tenantId, load.epoch))) return this.#rebuildAgain();
    } else await this.#completeTables(destination, known);
    await this.#loadBatches(destination, known);

    const loaded = this.#batches.at(-1)?.id ?? load.loaded_batch;
    this.#batches = [];
    const isDue =
      exportEveryMs !== undefined && loaded !== load.exported_batch && load.exported_at < now() - exportEveryMs;
    if (!isDue && !load.owes_export) return;
    const stores = await storesOf(state, this.#tenantId);
    // During a chore the tables are half filled, or hold rows that are about to go.
    if (load.must_clear || load.must_swap || (await readChores(state, this.#tenantId)).length > 0) return;
    this.#stage = "export";
    if (await exportUnlessOvertaken(state, destination, destinations, stores)) {
      await markExported(state, this.#tenantId, loaded, now());
    }
  }

  /** Ends a rebuild whose rows have all loaded, and creates the tables that no batch is about to. */
  async #completeTables(destination: Destination, { revision, outlines }: KnownTables): Promise<void> {
    const { state, stateId, destinations, now } = this.options;
    const { load } = this;
    const swaps =
      load.must_swap === 1 && !(await readChores(state, this.#tenantId)).some(({ chore }) => chore.kind === "rebuild");
    if (!swaps && (this.#batches.length > 0 || load.loaded_batch === null || load.outlined >= revision)) return;
    await destinations.columns?.follow(state);
    const times = { now: now(), changedAt: new Map() };
    await loadBesideBatches(destination, { swaps, outlines, times }, (found) =>
      checkLedger(found, stateId, load, this.#batches),
    );
    if (swaps) await markSwapped(state, this.#tenantId, load.epoch);
    await markOutlined(state, this.#tenantId, load.epoch, revision);
  }

  /** For batches that cannot load, or that a rebuild has skipped. It may fail, as their load or the swap removes the same rows. */
  async #removeLeavers(): Promise<void> {
    const { load } = this;
    const destination = this.#destination;
    if (destination === undefined) return;
    try {
      const ledger = load.must_clear ? await destination.warehouse.ledger(destination.target) : undefined;
      if (ledger !== null)
        await removeLeavers(this.options, load, destination, ledger?.sequence ?? load.loaded_sequence);
    } catch (error) {
      this.options.log.debug({ tenant: this.#tenantId }, `rows that have left stay for now: ${messageOf(error)}`);
    }
  }

  /** Another loader cleared the warehouse first, so this one may have removed what that has loaded since. */
  #rebuildAgain(): Promise<void> {
    return this.options.state.transaction(async (sql) => {
      await interruptRouters(sql);
      const current = await readLoad(sql, this.#tenantId);
      if (current && !current.must_clear && !current.erased) await requestRebuild(sql, this.#tenantId);
    });
  }

  async #loadBatches({ warehouse, target }: Destination, { revision, outlines }: KnownTables): Promise<void> {
    const { state, stateId, destinations, log, now } = this.options;
    const { load } = this;
    const batches = this.#batches;
    const [first, last] = [batches[0], batches.at(-1)];
    if (first === undefined || last === undefined) return;
    const tenantId = this.#tenantId;
    const batchId = last.id;

    this.#stage = "read";
    const { changes, history, changedAt } = await collapse({ state, lake: destinations.lake }, load.tenant, batches);
    await destinations.columns?.follow(state);
    this.#stage = "load";
    const { failed, failedEntries, catalog } = await warehouse.load(target, {
      changes,
      history,
      outlines,
      times: { now: now(), changedAt },
      checkLedger: (found) => checkLedger(found, stateId, load, batches),
      ledger: { stateId, tenantId, epoch: load.epoch, sequence: last.sequence, batchId },
    });

    this.#stage = "record";
    if (failed.length > 0) {
      await writeFailedRows(destinations.lake, load.tenant, batchId, failed, changes);
      log.warn({ tenant: tenantId, batch: batchId, rows: failed.length }, 'rows failed: see "tenant-cdc batches list"');
    }
    if (failedEntries > 0)
      log.warn(
        { tenant: tenantId, batch: batchId, entries: failedEntries },
        "versions that the warehouse cannot hold are left out of its history",
      );
    if (load.attempts > 0) await destinations.lake.remove([failedPath(load.tenant, first.id, FAILURE_FILE)]);
    // The catalog remembers the need, so a load that is repeated after a crash finds it again.
    const refills = catalog.filter((table) => needsRefill(table, load.loaded_sequence));
    await state.transaction(async (sql) => {
      if (refills.length > 0) await interruptRouters(sql);
      if (!(await markLoaded(sql, load, batches, now()))) return;
      if (load.outlined !== revision) await markOutlined(sql, tenantId, load.epoch, revision);
      await requestRefill(
        sql,
        tenantId,
        refills.map(({ source }) => source),
      );
      if (failed.length === 0 && load.failed_rows === 0) return;
      await recordFailedRows(sql, { tenantId, batchId, changed: load.failed_rows > 0 ? changes : [], failed }, now());
    });
    log.debug({ tenant: tenantId, batches: batches.length, rows: changes.length }, "loaded");
  }

  async #fail(error: unknown): Promise<void> {
    const { state, destinations, log, now } = this.options;
    const { load } = this;
    const current = await readLoad(state, this.#tenantId);
    const overtaken = current?.epoch !== load.epoch || current.loaded_sequence !== load.loaded_sequence;
    // Another loader may have got further with a later view of the batches. Then the next drain starts from there.
    const outdated =
      error instanceof LedgerMismatch &&
      error.sequence > load.last_sequence &&
      error.sequence <= (current?.last_sequence ?? 0);
    if ((this.#batches.length > 0 || error instanceof LedgerMismatch) && (overtaken || outdated)) return;

    const message = messageOf(error).replaceAll("\0", "");
    const attempts = load.attempts + 1;
    log.error({ tenant: this.#tenantId, stage: this.#stage, attempts }, `tenant is blocked: ${message}`);
    const [batch] = this.#batches;
    if (batch !== undefined) {
      const failure = { stage: this.#stage, error: message, attempts, failed_at: new Date(now()).toISOString() };
      // The lake itself may be what fails. The state has the error either way.
      await writeFailure(destinations.lake, load.tenant, batch.id, failure).catch(() => {});
    }
    await recordFailure(state, this.#tenantId, message, now() + Math.min(MAX_BACKOFF_MS, 500 * 2 ** attempts));
  }

  async #doChores(): Promise<void> {
    const { state } = this.options;
    // Another loader may have finished an erasure while this one was held up, and then wrote.
    if (!this.load.erased && (await readLoad(state, this.#tenantId))?.erased) {
      await addChore(state, this.#tenantId, { kind: "erase" });
    }
    for (const record of await readChores(state, this.#tenantId)) {
      if (record.waits_for_routers) continue;
      this.#batches = [];
      this.#stage = record.chore.kind;
      await doChore(this.options, record);
    }
  }
}
