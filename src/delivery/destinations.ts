import { FatalError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import type { Config } from "../config/config.js";
import type { WarehouseConfig } from "../config/warehouses.js";
import type { Lake } from "../lake/lake.js";
import { openLake } from "../lake/open.js";
import type { MappedTenant } from "../model/mapped-tenant.js";
import type { Registration } from "../registry/directory.js";
import { MarkWatch } from "../restore/mark.js";
import { readRegistrations } from "../state/registries.js";
import type { Sql } from "../state/sql.js";
import { openWarehouse } from "../warehouse/open.js";
import type { Target, Warehouse } from "../warehouse/warehouse.js";
import { DeclaredColumns } from "./declared-columns.js";
import { Outlines } from "./outlines.js";
import { OwnedDestinations } from "./owned-destinations.js";

export interface Destination {
  readonly warehouse: Warehouse;
  readonly target: Target;
  readonly registration: Registration;
}

/** The lake and the warehouses. Each warehouse is opened when a tenant first needs it. */
export class Destinations {
  readonly outlines: Outlines = new Outlines();
  readonly #opened = new Map<string, Promise<Warehouse>>();

  constructor(
    readonly lake: Lake,
    private readonly openers: ReadonlyMap<string, () => Promise<Warehouse>>,
    /** Keeps loads and chores from acting for a state that was restored. */
    readonly mark?: MarkWatch,
    /** What the warehouses read their tables' declared types from. */
    readonly columns?: DeclaredColumns,
    readonly owned?: OwnedDestinations,
  ) {}

  static async open(config: Config, sql: Sql, log: Log): Promise<Destinations> {
    const lake = await openLake(config.lake);
    const columns = new DeclaredColumns(config);
    const open = (settings: WarehouseConfig): Promise<Warehouse> =>
      openWarehouse(settings, { tables: columns.tables, lake, log });
    const openers = [...config.warehouses].map(([name, settings]): [string, () => Promise<Warehouse>] => [
      name,
      () => (settings.type === "unset" ? Promise.reject(new FatalError(settings.cause)) : open(settings)),
    ]);
    const owned = new OwnedDestinations(config, sql, open);
    return new Destinations(lake, new Map(openers), new MarkWatch(lake), columns, owned);
  }

  async has(warehouse: string, { tenantId }: MappedTenant): Promise<boolean> {
    return this.openers.has(warehouse) || (await this.owned?.has(warehouse, tenantId)) === true;
  }

  /** Where a tenant is registered now, active or not. */
  async find(sql: Sql, tenant: MappedTenant): Promise<Destination | undefined> {
    const [registration] = await readRegistrations(sql, tenant.tenantId);
    return registration && this.at(tenant, registration);
  }

  async at(tenant: MappedTenant, registration: Registration): Promise<Destination> {
    const name = registration.warehouse;
    const warehouse = (await this.owned?.warehouse(name, tenant.tenantId)) ?? (await this.#configured(name));
    return { warehouse, target: { tenant, database: registration.tenant_database }, registration };
  }

  async #configured(name: string): Promise<Warehouse> {
    const opening = this.#opened.get(name) ?? this.openers.get(name)?.();
    if (opening === undefined) {
      throw new FatalError(`The configuration has no warehouse "${name}". Add it, or register the tenant on another.`);
    }
    this.#opened.set(name, opening);
    try {
      return await opening;
    } catch (error) {
      this.#opened.delete(name);
      throw error;
    }
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.#opened.values()].map(async (opening) => (await opening).close()));
    await this.owned?.close();
    await this.lake.close();
  }
}
