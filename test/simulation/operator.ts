import { UsageError } from "../../src/base/errors.js";
import { applyConfig } from "../../src/operations/config-apply.js";
import { planErasure, startErasure } from "../../src/operations/erase.js";
import { startGeneration } from "../../src/operations/generations.js";
import { discardHeld, type HeldRecord } from "../../src/operations/held.js";
import { planRowErasure, startRowErasure } from "../../src/operations/row-erasure.js";
import { ignoreStore, moveStore } from "../../src/operations/stores.js";
import { rebuildTenant } from "../../src/operations/tenants.js";
import { readMappings } from "../../src/state/registries.js";
import { keyFromParts } from "../../src/values/key.js";
import type { MappingRow, Pipeline } from "../support/pipeline.js";
import { deliveryOf } from "./accounting.js";
import { accountsOf } from "./database.js";
import type { Row } from "./log.js";
import type { Mappings } from "./mappings.js";
import type { Random } from "./random.js";
import { only, STORES } from "./rules.js";
import type { Tally } from "./tally.js";
import type { Trace } from "./trace.js";
import type { Traits } from "./traits.js";
import type { Delivery } from "./transport.js";
import { Violation } from "./violation.js";

export const TENANTS = ["t0", "t1", "t2"];
const MAX_GENERATIONS = 20;

/** Gives commands. They meet no faults: each is one transaction, which happens or does not. */
export class Operator {
  markedForDiscard = 0;
  #generations = 0;

  constructor(
    private readonly pipeline: Pipeline,
    private readonly deliveries: readonly Delivery[],
    private readonly mappings: Mappings,
    private readonly random: Random,
    private readonly has: Traits,
    private readonly tally: Tally,
    private readonly trace: Trace | undefined,
  ) {}

  async anyCommand() {
    const { random, has } = this;
    if (has.discards && random.chance(0.5)) await this.#discardSome();
    else if (has.erasures && this.mappings.erasedTenants.size === 0 && random.chance(0.4)) await this.#erase();
    else if (has.failover && random.chance(0.15)) await this.acceptFailover();
    else if (has.mappings) await this.#changeMapping();
  }

  /** Gives that share of the stores with no active mapping one. Tells whether it tried to. */
  async mapStores(share: number) {
    const tenants = TENANTS.filter((tenant) => !this.mappings.erasedTenants.has(tenant));
    const rows = accountsOf(this.has).flatMap((account) =>
      STORES.flatMap((store): MappingRow[] => {
        const { status, tenant_id } = this.mappings.find(account, store) ?? {};
        if (status === "active" || status === "erased" || !this.random.chance(share)) return [];
        return [[account, store, "co", tenant_id || this.random.pick(tenants)]];
      }),
    );
    if (rows.length === 0) return false;
    const what = rows.map(([account, store, , tenant]) => `${account}/${store}>${tenant}`).join(" ");
    await this.#revise(`map ${what}`, () => this.pipeline.map(...rows));
    return true;
  }

  /** Tells whether there was one to accept. */
  async acceptFailover() {
    if (!this.has.failover || (await startGeneration(this.pipeline.control, "kds")).length === 0) return false;
    this.trace?.("new generation");
    this.tally.add(this.has.invalid ? "invalid_across_failover" : "failover");
    if (++this.#generations > MAX_GENERATIONS) {
      throw new Violation("progress: a new generation releases nothing", `after ${MAX_GENERATIONS} of them`);
    }
    return true;
  }

  /** Tells whether there were any. */
  async discardInvalid() {
    if (!this.has.invalid) return false;
    const records = await this.pipeline.held({ reason: "invalid_message" });
    this.tally.add("invalid", records.filter(({ key }) => key !== null).length);
    return this.#discard(records);
  }

  /** On an ordered stream these are all redeliveries, so no row loses anything. Tells whether there were any. */
  async discardExpired() {
    const records = this.has.retention ? await this.pipeline.held({ reason: "before_retention" }) : [];
    if (records.length === 0) return false;
    this.tally.add("held from before the horizon", records.length);
    return this.#run(`discard ${records.length} from before the horizon`, async () => {
      this.markedForDiscard += await discardHeld(this.pipeline.control, { ids: records.map(({ id }) => id) });
    });
  }

  /** Puts the pipeline's configuration in force. */
  async apply(purges: boolean) {
    this.tally.add("delivery_changes");
    const history = purges ? "purge" : "keep";
    return this.#run(`apply, ${history} history`, () => applyConfig(this.pipeline.control, history));
  }

  async eraseRow({ account, table, values }: Row) {
    const selection = {
      table: table.name,
      keys: [keyFromParts([`${values.id}`])],
      account,
      descendants: this.random.chance(0.5),
    };
    const { control } = this.pipeline;
    return this.#run(`erase ${account}/${table.name}/${values.id}`, async () =>
      startRowErasure(control, await planRowErasure(control, selection)),
    );
  }

  async #discardSome() {
    // An event that waits for its table or for a new generation has not yet said anything about its row.
    const records = (await this.pipeline.held()).filter(
      ({ reason }) =>
        reason !== "unknown_table" &&
        reason !== "position_regressed" &&
        reason !== "before_retention" &&
        this.random.chance(0.4),
    );
    // Nor has an invalid one of such a table, whose key is read only when it is replayed.
    const named = records.filter(({ table, key }) => table === null || key !== null);
    if (await this.#discard(named)) this.tally.add("discards");
  }

  async #discard(records: readonly HeldRecord[]) {
    if (records.length === 0) return false;
    const entries = records.flatMap((record) => deliveryOf(record, this.deliveries).entry ?? []);
    const what = `discard ${records.length}: ${entries.map(({ order }) => `#${order}`).join(" ")}`;
    return this.#run(what, async () => {
      this.markedForDiscard += await discardHeld(this.pipeline.control, { ids: records.map(({ id }) => id) });
      for (const entry of entries) entry.isDiscarded = true;
    });
  }

  async #erase() {
    const { control, lake } = this.pipeline;
    const tenant = this.random.pick(TENANTS);
    await this.#revise(`erase ${tenant}`, async () => {
      await startErasure(control, await planErasure(control, lake, tenant));
      this.mappings.erasedTenants.add(tenant);
      this.tally.add(this.has.erasures_before_replay ? "erasures_before_replay" : "erasures");
    });
  }

  async #changeMapping() {
    const { random, pipeline } = this;
    const { control } = pipeline;
    const [account, store, tenant] = [random.pick(accountsOf(this.has)), random.pick(STORES), random.pick(TENANTS)];
    const name = { source: "kds", account, store };
    const mapping = this.mappings.find(account, store);
    const roll = random.next();
    if (roll < 0.3) await this.mapStores(0.5);
    else if (roll < 0.52) {
      if (mapping?.status !== "active") return;
      const row: MappingRow = [account, store, "co", mapping.tenant_id, false];
      await this.#revise(`switch off ${account}/${store}`, () => pipeline.map(row));
    } else if (roll < 0.82) {
      const history = this.has.purges && random.chance(0.6) ? "purge" : "keep";
      await this.#revise(`move ${account}/${store}>${tenant}, ${history} history`, async () => {
        const { from } = await moveStore(control, { ...name, tenant, history });
        if (history === "purge") this.mappings.purged.add(from, account, only(store));
        this.tally.add(history === "purge" ? "purges" : "mappings");
      });
    } else if (roll < 0.91) await this.#revise(`ignore ${account}/${store}`, () => ignoreStore(control, name));
    else await this.#run(`rebuild ${tenant}`, () => rebuildTenant(control, tenant));
  }

  async #revise(what: string, command: () => Promise<unknown>) {
    if (await this.#run(what, command)) this.mappings.update(await readMappings(this.pipeline.state));
  }

  /** The product may refuse a command, as it does a move to the tenant that has the store. */
  async #run(what: string, command: () => Promise<unknown>) {
    try {
      await command();
      this.trace?.(what);
      return true;
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      this.trace?.(`${what}: refused. ${error.message.slice(0, 80)}`);
      if (/being purged/.test(error.message)) await this.pipeline.load();
      return false;
    }
  }
}
