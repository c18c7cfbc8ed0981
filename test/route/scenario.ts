import { expect, onTestFinished, test } from "vitest";
import { listBatches } from "../../src/operations/batches.js";
import { configWith, MemoryPipeline, startPipeline } from "../support/pipeline.js";

type Settings = Parameters<typeof startPipeline>[0];

/** A pipeline that checks the accounting after every run, and gives its results in forms that compare well. */
class Scenario extends MemoryPipeline {
  #stepwise = false;

  /** One event a window and one row a page, each by a new router, so that all it knows comes from the state. */
  goStepwise() {
    this.#stepwise = true;
    this.chunkSize = 1;
    this.limits = { ...this.limits, events: 1, rows: 1, pageSize: 1 };
  }

  override routeWindow() {
    if (this.#stepwise) this.restart();
    return super.routeWindow();
  }

  /** Routes and loads the events. Gives the outcomes of all messages so far, without the zeros. */
  async play(...events: (object | string)[]) {
    const { received, ...outcomes } = await this.run(...events);
    expect(received).toBe(this.messages.length);
    expect(Object.values(outcomes).reduce((sum, count) => sum + count)).toBe(received);
    expect(await this.held({ kind: "parked" })).toHaveLength(outcomes.parked);
    expect(await this.held({ kind: "quarantined" })).toHaveLength(outcomes.quarantined);
    return Object.fromEntries(Object.entries(outcomes).filter(([, count]) => count !== 0));
  }

  /** The tenant of every loaded row, by key. A key that is loaded twice names both. */
  owners() {
    const owners = new Map<string, string>();
    for (const [tenant, { tables }] of this.warehouse.databases) {
      for (const key of [...tables.keys()].flatMap((table) => this.keys(tenant, table))) {
        owners.set(key, owners.has(key) ? `${owners.get(key)} ${tenant}` : tenant);
      }
    }
    return Object.fromEntries(owners);
  }

  /** One column of a tenant's table, in key order. */
  column(tenant: string, table: string, name: string) {
    return this.rows(tenant, table).map((row) => row[name]);
  }

  /** Each held event as "key reason". */
  async reasons() {
    return (await this.held()).map(({ key, reason }) => (key === null ? reason : `${key} ${reason}`));
  }

  /** The changes in a tenant's raw objects, oldest first. */
  rawChanges(tenant: string) {
    return this.lakeText(tenant)
      .split("\n")
      .filter((line) => line.startsWith('{"op"'))
      .map((line) => JSON.parse(line));
  }

  async batches() {
    const batches = [];
    for await (const batch of listBatches(this.control, { loaded: true })) batches.push(batch);
    return batches;
  }

  async failedRows() {
    return (await this.batches()).filter(({ state }) => state === "failed_row");
  }

  async tenant(id: string) {
    return (await this.status()).tenants.find(({ tenant_id }) => tenant_id === id);
  }

  reconfigure(settings: Settings) {
    this.config = configWith(settings);
  }
}

export async function startScenario(settings?: Settings) {
  const { config, state, lake, warehouse } = await startPipeline(settings);
  onTestFinished(() => state.close());
  return new Scenario(config, state, lake, warehouse);
}

/** A test that must pass wherever the windows end. */
export function scenario(name: string, body: (p: Scenario) => Promise<void>, settings?: Settings) {
  test(name, async () => body(await startScenario(settings)));
  test(`${name} (restarted at every step)`, async () => {
    const p = await startScenario(settings);
    p.goStepwise();
    await body(p);
  });
}
