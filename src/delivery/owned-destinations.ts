import { isDeepStrictEqual } from "node:util";
import { FatalError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import { ownedServerConfig } from "../config/owned.js";
import type { ServerConfig } from "../config/warehouses.js";
import type { Lake } from "../lake/lake.js";
import { readMeta } from "../state/meta.js";
import { type ExportBucket, readOwnedWarehouses } from "../state/owned-destinations.js";
import type { Sql } from "../state/sql.js";
import type { Warehouse } from "../warehouse/warehouse.js";
import { bucketConfig, externalIdOf } from "./buckets.js";
import { Secrets } from "./secrets.js";

/** Each has at most one connection, so this bounds the idle ones, however many customers there are. */
const KEPT_OPEN = 16;

interface Opened {
  readonly config: ServerConfig;
  readonly warehouse: Promise<Warehouse>;
}

/** The warehouses and buckets that customers own. The state is asked each time, so a change needs no restart. */
export class OwnedDestinations {
  readonly #secrets: Secrets;
  /** The one that was used longest ago comes first. */
  readonly #opened = new Map<string, Opened>();

  constructor(
    private readonly config: Config,
    private readonly sql: Sql,
    private readonly open: (config: ServerConfig) => Promise<Warehouse>,
  ) {
    this.#secrets = new Secrets(config.envFile);
  }

  async has(name: string, tenantId: string): Promise<boolean> {
    return (await readOwnedWarehouses(this.sql, name))[0]?.tenant_id === tenantId;
  }

  /** Undefined if no customer owns a warehouse of that name. Throws if it is not this tenant's. */
  async warehouse(name: string, tenantId: string): Promise<Warehouse | undefined> {
    const [owned] = await readOwnedWarehouses(this.sql, name);
    if (owned === undefined) return undefined;
    if (owned.tenant_id !== tenantId) {
      throw new FatalError(`The warehouse "${name}" is another tenant's own. Register this one on another.`);
    }
    if (this.config.warehouses.has(name)) {
      throw new FatalError(`The configuration has a warehouse "${name}" too. Give that one another name.`);
    }
    const config = ownedServerConfig(owned.settings, await this.#secrets.read(owned.settings.secret));
    if (!isDeepStrictEqual(this.#opened.get(name)?.config, config)) void this.#close(name);
    const opened = this.#opened.get(name) ?? { config, warehouse: this.open(config) };
    this.#opened.delete(name);
    this.#opened.set(name, opened);
    for (const oldest of [...this.#opened.keys()].slice(0, -KEPT_OPEN)) void this.#close(oldest);
    return opened.warehouse;
  }

  async inBucket<T>({ tenant_id, settings }: ExportBucket, use: (bucket: Lake) => Promise<T>): Promise<T> {
    const externalId = externalIdOf((await readMeta(this.sql)).state_id, tenant_id);
    const { S3Lake } = await import("../lake/s3.js");
    const bucket = new S3Lake(await bucketConfig(settings, externalId, this.#secrets));
    return use(bucket).finally(() => bucket.close());
  }

  async close(): Promise<void> {
    await Promise.all([...this.#opened.keys()].map((name) => this.#close(name)));
  }

  /** A server's warehouse that is closed keeps no idle connection, but finishes the work that is under way. */
  async #close(name: string): Promise<void> {
    const opened = this.#opened.get(name);
    this.#opened.delete(name);
    await opened?.warehouse.then((warehouse) => warehouse.close()).catch(() => {});
  }
}
