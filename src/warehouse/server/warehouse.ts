import { FatalError, messageOf, UsageError } from "../../base/errors.js";
import type { Login } from "../../base/iam-login.js";
import type { Log } from "../../base/log.js";
import type { Tables } from "../../config/tables.js";
import type { ServerConfig } from "../../config/warehouses.js";
import { type CatalogTable, pageRows, sourceTableOf, withoutStaged } from "../catalog.js";
import { clearTables, wholeTables } from "../clear.js";
import { quoteName } from "../dialect.js";
import { createLedger, EMPTY, FAILED_ROWS, LEDGER, ownContents, parseLedger, STATUS, type TextRow } from "../ledger.js";
import { merge, warnOfDropped } from "../merge.js";
import { nothingLoaded } from "../query.js";
import { renderedColumns } from "../statements.js";
import type { Ledger, Load, Loaded, QueryResult, Snapshot, Target, Warehouse } from "../warehouse.js";
import { Connection, homeDatabase, urlFor } from "./connection.js";
import { dropSpace } from "./drop.js";
import { ABSENT, ATTEMPTS, DENIED, DUPLICATE, hasCode, NO_DATABASE, retrying, TIMED_OUT, unless } from "./faults.js";
import { Pool } from "./pool.js";
import { openReader, select } from "./reader.js";
import type { Server, TransactionKind } from "./server.js";
import { qualify, spaceOf, type TenantSpace } from "./space.js";
import { assertFree, hasDatabase, hasLedger, hasSchema, ledgerRows, type Survey, survey, VACANT } from "./survey.js";
import { transactionOn } from "./transaction.js";

const DEFAULT_CONNECTIONS = 8;
const DEFAULT_TIMEOUT_MS = 120_000;

/** Tenants on one PostgreSQL or Redshift server, in a database or a schema each. */
export class ServerWarehouse implements Warehouse {
  readonly #pool: Pool;
  readonly #timeoutMs: number;
  /** The database that the URL names. */
  readonly #home: string;

  constructor(
    private readonly server: Server,
    private readonly config: ServerConfig,
    private readonly tables: Tables,
    private readonly log: Log,
    pool?: Pool,
  ) {
    if (!URL.canParse(config.url)) {
      throw new UsageError("a warehouse's url is not a valid URL. Percent-encode any / ? # or @ in its password");
    }
    this.#timeoutMs = config.timeout ?? DEFAULT_TIMEOUT_MS;
    this.#pool =
      pool ?? new Pool(config.max_connections ?? DEFAULT_CONNECTIONS, this.#timeoutMs, (url) => this.#connect(url));
    this.#home = homeDatabase(config);
  }

  async load(target: Target, load: Load): Promise<Loaded> {
    const space = this.#space(target);
    const attempt = (): Promise<Loaded | undefined> =>
      this.#in(space.database, async (connection) => {
        if (!(await this.#lockLedger(connection, space))) return undefined;
        const found = parseLedger(target, await ledgerRows(connection, target, space));
        return merge(transactionOn(this.server, connection, space, target), found, this.tables, load, this.log);
      }).catch(unless([NO_DATABASE]));

    const loaded = await retrying(attempt);
    if (loaded) return loaded;
    // A load that would be refused creates nothing.
    load.checkLedger(null);
    assertFree(target, space, await this.#survey(target, space));
    await retrying(
      () => this.#create(space),
      (error) => hasCode(error, DUPLICATE),
    );
    return (
      (await retrying(attempt)) ?? Promise.reject(new Error(`database ${target.database} was dropped during a load`))
    );
  }

  /** Begins a load's transaction. False, with none open, if there is no ledger. */
  async #lockLedger(connection: Connection, space: TenantSpace): Promise<boolean> {
    try {
      await connection.run([...this.#begin("write"), this.server.lockLedger(qualify(space, LEDGER))]);
      return true;
    } catch (error) {
      if (!hasCode(error, [...ABSENT, ...TIMED_OUT])) throw error;
      await connection.run(["rollback"]);
      if (hasCode(error, ABSENT)) return false;
      await this.server.endFrozenLoad(connection, space, this.#timeoutMs);
      throw error;
    }
  }

  async #create(space: TenantSpace): Promise<void> {
    const { server } = this;
    const database = quoteName(space.database);
    const ownDatabase = this.config.isolation === "database";
    if (ownDatabase) {
      await this.#in(this.#home, async (connection) => {
        if (!(await hasDatabase(connection, space))) await connection.run([server.createDatabase(database)]);
      });
    }
    await this.#in(space.database, async (connection) => {
      // Asked first, as even "if not exists" needs the right to create one.
      const exists = await hasSchema(connection, space);
      await connection.run(this.#begin("write"));
      if (ownDatabase) await server.seal(connection, database);
      await connection.run([
        ...(exists ? [] : [`create schema ${quoteName(space.schema)}`]),
        createLedger(server.dialect, qualify(space, LEDGER)),
        "commit",
      ]);
    });
  }

  async ledger(target: Target): Promise<Ledger | null> {
    return parseLedger(target, await this.#ledgerRows(target)).ledger;
  }

  async query<T>(target: Target, sql: string, use: (result: QueryResult) => Promise<T>): Promise<T> {
    const space = this.#space(target);
    const { ledger, catalog, isOutdated } = ownContents(target, await this.#ledgerRows(target));
    if (!ledger) throw nothingLoaded(target);
    const readable = [...withoutStaged(catalog).map(({ name }) => name), ...(isOutdated ? [] : [STATUS, FAILED_ROWS])];
    const connect = (login: Login): Promise<Connection> =>
      this.#connect(urlFor(this.config.url, space.database), login);
    return this.#in(space.database, async (admin) => {
      // A customer's own login reaches no other tenant, and may not be allowed to make a role.
      const reader = this.config.isOwned ? admin : await openReader(this.server, admin, space, readable, connect);
      try {
        // The reader takes over its turn in the pool.
        if (reader !== admin) await admin.close();
        await reader.run([...this.#begin("query"), `set search_path to '${space.schema}'`]);
        return await select(reader, sql).then(use);
      } finally {
        await reader.close();
      }
    });
  }

  async snapshot<T>(target: Target, use: (snapshot: Snapshot) => Promise<T>): Promise<T> {
    const space = this.#space(target);
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const locked = withoutStaged(ownContents(target, await this.#ledgerRows(target)).catalog);
      if (locked.length === 0) return use({ tables: [], async *read() {} });
      const done = await this.#in(space.database, async (connection) => {
        const locks = this.server.lockForReading(locked.map(({ name }) => qualify(space, name)));
        await connection.run([...this.#begin("read"), ...locks]);
        const catalog = withoutStaged(ownContents(target, await ledgerRows(connection, target, space)).catalog);
        // A table that came in between is not locked.
        const read = (table: CatalogTable): AsyncIterable<TextRow[]> => this.#pages(connection, space, table);
        const done = catalog.length === locked.length ? { result: await use({ tables: catalog, read }) } : undefined;
        await connection.run(["rollback"]);
        return done;
      });
      if (done) return done.result;
    }
    throw new Error(`the tables of database ${target.database} keep changing. Try again`);
  }

  async *#pages(connection: Connection, space: TenantSpace, table: CatalogTable): AsyncGenerator<TextRow[]> {
    const columns = renderedColumns(this.server.dialect, table).map((column, at) => `${column} as c${at}`);
    await connection.run([
      `declare _cdc_rows cursor for select ${columns.join(", ")} from ${qualify(space, table.name)}`,
    ]);
    const fetch = `fetch forward ${pageRows(table)} from _cdc_rows`;
    for (let page = await connection.rows(fetch); page.length > 0; page = await connection.rows(fetch)) yield page;
    await connection.run(["close _cdc_rows"]);
  }

  async scrub(target: Target, tables?: readonly string[]): Promise<void> {
    const { server } = this;
    const space = this.#space(target);
    const within = <T>(use: (connection: Connection) => Promise<T>): Promise<T> =>
      retrying(() => this.#in(space.database, use));
    const { ledger, catalog } = ownContents(target, await this.#ledgerRows(target));
    const names = catalog.filter((table) => tables?.includes(sourceTableOf(table)) ?? true).map(({ name }) => name);
    for (const table of ledger === null ? [] : [FAILED_ROWS, ...names]) {
      const dropped = await within((connection) => server.scrub(connection, space, table, this.#begin("write"))).catch(
        (error: unknown) => {
          // A table that has been dropped holds nothing.
          if (hasCode(error, ABSENT)) return [];
          if (!hasCode(error, TIMED_OUT)) throw error;
          const next = "End the transactions that use it, or raise the warehouse's timeout if the table is large";
          throw new Error(
            `table ${table} cannot be rewritten without its removed values (${messageOf(error)}). ${next}`,
          );
        },
      );
      warnOfDropped(this.log, target.tenant.tenantId, dropped);
    }
    // With a schema each, the samples of all tenants share one table, and rewriting it would hold up every one of them.
    const { scrubSamples } = server;
    if (!scrubSamples || space.isolation === "schema" || !(await this.#survey(target, space)).marked) return;
    if (await within((connection) => scrubSamples(connection, this.#timeoutMs))) return;
    this.log.warn(
      { tenant: target.tenant.tenantId, database: space.database },
      "an old transaction or a replication slot keeps samples of removed values on disk. Later, run VACUUM FULL pg_statistic",
    );
  }

  async clear(target: Target): Promise<void> {
    const space = this.#space(target);
    const { marked, isReadable, loaded } = await this.#survey(target, space);
    if (!marked && loaded.length === 0) return;
    const attempt = async (connection: Connection): Promise<void> => {
      // The ledger is read again under its lock, as a load may have added to a history since the survey.
      const isLocked = isReadable && (await this.#lockLedger(connection, space));
      if (!isLocked) await connection.run(this.#begin("write"));
      const { ledger, catalog } = isLocked ? ownContents(target, await ledgerRows(connection, target, space)) : EMPTY;
      const transaction = transactionOn(this.server, connection, space, target);
      const kept = await wholeTables(transaction, catalog);
      await clearTables(transaction, ledger ? catalog.map(({ name }) => name) : loaded, { ledger, catalog: kept });
    };
    await retrying(() => this.#in(space.database, attempt));
  }

  async drop(target: Target): Promise<void> {
    const space = spaceOf(this.server, this.config, target);
    if (space.reserved) {
      // Nothing loads there, but the URL may have named another database at the time.
      const isHome = space.isolation === "database" && space.name === this.#home;
      if (!isHome || !(await this.#survey(target, space)).marked) return;
      throw new FatalError(`the warehouse's url names the tenant's database "${space.name}". Point it at another`);
    }
    const found = await this.#survey(target, space);
    if (space.isolation === "database") this.#pool.closeIdle(urlFor(this.config.url, space.database));
    await this.#in(this.#home, (home) => dropSpace(this.server, home, space, found));
  }

  async otherIsolation(target: Target): Promise<Warehouse | undefined> {
    // It has never had another, and the customer's other databases are none of our business.
    if (this.config.isOwned) return undefined;
    const config = { ...this.config, isolation: this.config.isolation === "schema" ? "database" : "schema" } as const;
    const space = spaceOf(this.server, config, target);
    // Asked first, as the server may let this login into no database but the URL's.
    if (space.reserved || !(await this.#in(this.#home, (home) => hasDatabase(home, space)))) return undefined;
    // A database that shuts this login out is not one that it loaded.
    const find = (connection: Connection): Promise<boolean> => hasLedger(connection, space);
    const marked = await this.#in(space.database, find).catch(unless([NO_DATABASE, DENIED]));
    return marked ? new ServerWarehouse(this.server, config, this.tables, this.log, this.#pool) : undefined;
  }

  async close(): Promise<void> {
    this.#pool.close();
  }

  async #survey(target: Target, space: TenantSpace): Promise<Survey> {
    const look = (connection: Connection): Promise<Survey> =>
      survey(connection, target, space).catch(async (error: unknown) => {
        // On Redshift a load's lock shuts out readers too, so a frozen one would hold up a rebuild or an erasure.
        if (hasCode(error, TIMED_OUT)) await this.server.endFrozenLoad(connection, space, this.#timeoutMs);
        throw error;
      });
    return (await this.#in(space.database, look).catch(unless([NO_DATABASE]))) ?? VACANT;
  }

  async #ledgerRows(target: Target): Promise<TextRow[]> {
    const space = this.#space(target);
    return (
      (await this.#in(space.database, (connection) => ledgerRows(connection, target, space)).catch(unless(ABSENT))) ??
      []
    );
  }

  #connect(url: string, login?: Login): Promise<Connection> {
    return Connection.open(url, this.#timeoutMs, this.server.startSession(this.#timeoutMs), login);
  }

  #begin(kind: TransactionKind): string[] {
    return this.server.begin(kind, this.#timeoutMs);
  }

  #in<T>(database: string, use: (connection: Connection) => Promise<T>): Promise<T> {
    return this.#pool.use(urlFor(this.config.url, database), use);
  }

  #space(target: Target): TenantSpace {
    const space = spaceOf(this.server, this.config, target);
    if (!space.reserved) return space;
    throw new UsageError(
      `a tenant cannot have the ${space.isolation} "${space.name}". Give it one of its own with tenants import`,
    );
  }
}
