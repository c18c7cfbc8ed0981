import { messageOf } from "../base/errors.js";
import type { Config } from "../config/config.js";
import type { UnsetWarehouse, WarehouseConfig } from "../config/warehouses.js";
import { probeLake } from "../lake/open.js";
import type { Registration } from "../registry/directory.js";
import { readDatabase } from "./database.js";
import { within } from "./deadline.js";
import { probeKeys } from "./keys.js";
import { probeLedgers } from "./ledgers.js";
import { lookAtState } from "./look.js";
import { probePolicies } from "./policies.js";
import { probeRegistry } from "./registry.js";
import { probeSource } from "./source.js";
import { type Known, NOTHING_KNOWN, probeFit, probeMark, probeState, readKnown } from "./state.js";
import { probeWarehouse } from "./warehouse.js";

interface Finding {
  /** The key of the configuration that was tested, as `sources.kds`. */
  readonly name: string;
  readonly ok: boolean;
  /** What was found or, after a failure, its cause and the next step. */
  readonly detail: string;
}

interface CheckReport {
  readonly ok: boolean;
  readonly checks: readonly Finding[];
}

async function finding(name: string, probe: Promise<string>): Promise<Finding> {
  try {
    return { name, ok: true, detail: await probe };
  } catch (error) {
    return { name, ok: false, detail: messageOf(error) };
  }
}

/** A database that cannot be read is one failure, and not one for each test that needs it. */
async function databaseFindings(config: Config, seconds: number, from: string): Promise<Finding[]> {
  const database = within(seconds, "--from", readDatabase(config.tables, from));
  const keys = await finding("tables", database.then(probeKeys));
  return database.then(
    async () => [keys, await finding("policies", database.then(probePolicies))],
    () => [keys],
  );
}

/**
 * Tests every connection, each within `seconds`, and leaves nothing behind. One failure hides no other.
 * `from` is the URL of the source database, which the configuration does not have.
 */
export async function checkConnections(config: Config, seconds: number, from?: string): Promise<CheckReport> {
  const test = (name: string, probe: Promise<string>): Promise<Finding> => finding(name, within(seconds, name, probe));
  let known: Known = NOTHING_KNOWN;
  let configuration: Finding = {
    name: "configuration",
    ok: true,
    detail: `valid, with ${config.sources.size} source(s) and ${config.tables.size} table(s)`,
  };
  const state = await test(
    "state",
    lookAtState(config, async (look): Promise<string> => {
      if (look.state !== undefined) {
        known = await readKnown(look.state);
        configuration = await finding("configuration", probeFit(config, look.state, known));
      }
      return probeState(config, look);
    }),
  );
  const probeTenants = async (tenants: readonly Registration[]): Promise<string> =>
    tenants.length === 0
      ? ""
      : lookAtState(config, async ({ state }) => (state ? probeLedgers(config, state, tenants, seconds) : ""));
  const probeWithTenants = async (name: string, warehouse: WarehouseConfig | UnsetWarehouse): Promise<string> => {
    const tenants = known.registrations.filter((one) => one.active && one.warehouse === name);
    const found = await probeWarehouse(
      config,
      name,
      warehouse,
      tenants.map(({ tenant_database }) => tenant_database),
    );
    return found + (await probeTenants(tenants));
  };
  const owned = known.registrations.filter((one) => one.active && known.ownedWarehouses.has(one.warehouse));
  const probeOwned = async (): Promise<string> =>
    `${owned.length} tenant(s) have their own${await probeTenants(owned)}`;
  const lake = test("lake", probeLake(config.lake));
  // A state that is behind its mark is the state's fault, but shows only if both answer.
  const marked = lake.then(async ({ ok }): Promise<Finding> => {
    if (!ok || !state.ok) return state;
    const mark = await test(
      "state",
      lookAtState(config, (look) => probeMark(config, look)),
    );
    return mark.ok ? state : mark;
  });
  const findings = await Promise.all([
    configuration,
    marked,
    lake,
    ...[...config.sources].map(([name, source]) =>
      test(`sources.${name}`, probeSource(name, source, config.tables, known.cursors.get(name) ?? null)),
    ),
    config.registry === undefined ? [] : test("registry", probeRegistry(config, config.registry, state.ok)),
    from === undefined ? [] : databaseFindings(config, seconds, from),
    ...[...config.warehouses].map(([name, warehouse]) => test(`warehouses.${name}`, probeWithTenants(name, warehouse))),
    owned.length === 0 ? [] : test("customers' warehouses", probeOwned()),
  ]);
  const checks = findings.flat();
  return { ok: checks.every(({ ok }) => ok), checks };
}
