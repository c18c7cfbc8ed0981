import { constants, existsSync, mkdirSync, rmSync, statSync } from "node:fs";
import { copyFile, link } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { DuckDBConnection } from "@duckdb/node-api";
import { messageOf, UsageError } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import { sync } from "../../base/sync.js";
import type { Tables } from "../../config/tables.js";
import { ID } from "../../model/mapped-tenant.js";
import { type CatalogTable, withoutStaged } from "../catalog.js";
import { clearTables, wholeTables } from "../clear.js";
import * as ledgers from "../ledger.js";
import { merge } from "../merge.js";
import { nothingLoaded } from "../query.js";
import { releaseScratch, scratchPath, sweepScratch } from "../scratch.js";
import type { Ledger, Load, Loaded, QueryResult, Snapshot, Target, Warehouse } from "../warehouse.js";
import { duckdb } from "./dialect.js";
import { run, withConnection } from "./engine.js";
import { WRITER_LOCK, whenUnlocked, withThreadLock } from "./file-lock.js";
import { pagesOf } from "./pages.js";
import { openConfined, select } from "./query.js";
import { rewrite } from "./rewrite.js";
import { SharedInstance } from "./shared-instance.js";
import type { Attachment } from "./transaction.js";
import { UNDO, undoInterrupted, withUndo } from "./undo.js";
import { isVacuumDue } from "./vacuum.js";

const { DamagedError, EMPTY, LEDGER } = ledgers;

/** A load gives way soon, as its tenant is tried again anyway and others are waiting. */
const LOAD_WAIT_MS = 1000;
const READ_WAIT_MS = 5000;
/** Outlasts the largest load on a busy machine, so that a verify or an export does not fail beside a pipeline. */
const SNAPSHOT_WAIT_MS = 30_000;
/** Every visit rewrites each table's last row group, so those are kept small. */
const WRITE = "row_group_size 8192";
const CREATE = `${WRITE}, block_size 16384, storage_version 'v1.5.0', recovery_mode 'no_wal_writes'`;
const DAMAGE =
  /not a valid DuckDB|corrupt|checksum|Could not read (enough|all) bytes|Serialization Error|replaying WAL/i;

/** A folder with a file for each tenant. A file is open only during a visit, so that other programs can read it. */
export class DuckDbWarehouse implements Warehouse {
  readonly #shared: SharedInstance;

  constructor(
    private readonly folder: string,
    private readonly tables: Tables,
    private readonly log?: Log,
  ) {
    sweepScratch(folder);
    this.#shared = new SharedInstance(folder);
  }

  async load(target: Target, load: Load): Promise<Loaded> {
    const file = this.#file(target);
    const created = mkdirSync(this.folder, { recursive: true });
    if (created !== undefined) await sync(dirname(this.folder));
    return withThreadLock(file, async () => {
      if (!existsSync(file)) return this.#create(target, file, load);
      return this.#write(target, file, LOAD_WAIT_MS, async (attached) => {
        const ledger = attached.qualify(LEDGER);
        const rows = await ledgerRows(target, attached.connection, ledger);
        await attached.run(rows.length > 0 ? ["begin"] : ["begin", ledgers.createLedger(duckdb, ledger)]);
        const found = ledgers.parseLedger(target, rows);
        const loaded = await merge(attached, found, this.tables, load, this.log);
        if (!isVacuumDue(found, { ...loaded, ledger: load.ledger }, statSync(file).size)) await attached.putOffVacuum();
        return loaded;
      });
    });
  }

  /** Builds the file aside, so that a crash cannot leave half of one under the tenant's name. */
  async #create(target: Target, file: string, load: Load): Promise<Loaded> {
    const draft = scratchPath(this.folder);
    try {
      const loaded = await this.#visit(target, draft, CREATE, 0, async (attached) => {
        await attached.run(["begin", ledgers.createLedger(duckdb, attached.qualify(LEDGER))]);
        const loaded = await merge(attached, EMPTY, this.tables, load);
        await attached.run([`checkpoint ${attached.alias}`]);
        return loaded;
      });
      rmSync(`${file}.wal`, { force: true });
      // Unlike a rename, this fails if another process has made the file meanwhile.
      await link(draft, file);
      await sync(this.folder);
      return loaded;
    } finally {
      removeDatabase(draft);
    }
  }

  async ledger(target: Target): Promise<Ledger | null> {
    const rows = await this.#read(target, (attached) =>
      ledgerRows(target, attached.connection, attached.qualify(LEDGER)),
    );
    return ledgers.parseLedger(target, rows ?? []).ledger;
  }

  async query<T>(target: Target, sql: string, use: (result: QueryResult) => Promise<T>): Promise<T> {
    const file = this.#file(target);
    if (!existsSync(file)) throw nothingLoaded(target);
    return withThreadLock(file, async () => {
      await undoInterrupted(file, READ_WAIT_MS);
      const instance = await whenUnlocked(file, READ_WAIT_MS, () => openConfined(file)).catch(asDamage(target));
      return withConnection(instance, async (connection) => {
        ledgers.assertOwner(target, (await ledgerRows(target, connection, LEDGER))[0]?.[2]);
        return use(await select(connection, sql));
      }).finally(() => instance.closeSync());
    });
  }

  /** Reads a copy, so that the file is locked only while it is copied. */
  async snapshot<T>(target: Target, use: (snapshot: Snapshot) => Promise<T>): Promise<T> {
    const [file, copy] = [this.#file(target), scratchPath(this.folder)];
    try {
      await this.#read(target, async () => {
        // The log goes first: closing any handle on the main file gives up this process's lock on it.
        if (existsSync(`${file}.wal`)) await copyFile(`${file}.wal`, `${copy}.wal`);
        await copyFile(file, copy, constants.COPYFILE_FICLONE);
      });
      if (!existsSync(copy)) return await use({ tables: [], async *read() {} });
      return await this.#visit(target, copy, "read_only", 0, async (attached) => {
        const rows = await ledgerRows(target, attached.connection, attached.qualify(LEDGER));
        return use({
          tables: withoutStaged(ledgers.ownContents(target, rows).catalog),
          read: (table) => pagesOf(attached, table),
        });
      });
    } finally {
      removeDatabase(copy);
    }
  }

  /** A removed row is only marked as such, and anyone who has the file could still read its bytes. So all of it is rewritten. */
  async scrub(target: Target): Promise<void> {
    const [file, draft] = [this.#file(target), scratchPath(this.folder)];
    sweepScratch(this.folder);
    if (!existsSync(file)) return;
    const replace = async (attached: Attachment): Promise<void> => {
      const rows = await ledgerRows(target, attached.connection, attached.qualify(LEDGER));
      await rewrite(attached, ledgers.ownContents(target, rows).catalog, { file, draft, options: CREATE });
      await sync(this.folder);
    };
    await withThreadLock(file, () => this.#write(target, file, SNAPSHOT_WAIT_MS, replace)).finally(() =>
      removeDatabase(draft),
    );
  }

  /** Removing the file mends any damage, so a damaged one stays only if it holds a history, or what its users made. */
  clear(target: Target): Promise<void> {
    return this.#remove(target, async (attached, rows) => {
      const sql = `select table_schema, table_name, bool_or(column_name = '_cdc_key'), any_value(table_type)
        from information_schema.columns join information_schema.tables using (table_catalog, table_schema, table_name)
        where table_catalog = '${attached.alias}' group by all`;
      const found = await run(attached.connection, sql);
      const keyed = found.filter(
        ([schema, , hasKey, kind]) => schema === "main" && hasKey === "true" && kind !== "VIEW",
      );
      const loaded = ledgers.loadedTables(
        target,
        rows,
        keyed.map(([, name]) => name ?? ""),
      );
      const { ledger, catalog } = ledgers.readableContents(target, rows);
      const readable: CatalogTable[] = [];
      for (const table of catalog) if (await canRead(attached, table)) readable.push(table);
      await attached.run(["begin"]);
      const kept = await wholeTables(attached, readable);
      const isAllOurs = found.every(
        ([schema, name]) => schema === "main" && [...ledgers.OWN_TABLES, ...loaded].includes(name ?? ""),
      );
      const isSound = kept.length > 0 && readable.length === catalog.length;
      if (!isSound && isAllOurs && !kept.some(({ history }) => history)) {
        await attached.run(["rollback"]);
        return "remove";
      }
      await clearTables(attached, loaded, { ledger, catalog: kept });
      return "keep";
    });
  }

  drop(target: Target): Promise<void> {
    return this.#remove(target, async () => "remove");
  }

  async #remove(
    target: Target,
    decide: (attached: Attachment, ledger: ledgers.TextRow[]) => Promise<"keep" | "remove">,
  ): Promise<void> {
    const file = this.#file(target);
    if (!existsSync(this.folder)) return;
    sweepScratch(this.folder);
    const unlessDamaged = (error: unknown): [] => {
      if (error instanceof DamagedError) return [];
      throw error;
    };
    await withThreadLock(file, async () => {
      if (existsSync(file)) {
        const decision = await this.#write(target, file, READ_WAIT_MS, async (attached) => {
          const rows = await ledgerRows(target, attached.connection, attached.qualify(LEDGER)).catch(unlessDamaged);
          ledgers.assertOwner(target, rows[0]?.[2]);
          return decide(attached, rows);
        }).catch(unlessDamaged);
        if (decision === "keep") return;
      }
      removeDatabase(file);
      await sync(this.folder);
    });
  }

  close(): Promise<void> {
    return this.#shared.close().finally(() => releaseScratch(this.folder));
  }

  #file({ database }: Target): string {
    if (!ID.test(database)) throw new UsageError(`"${database}" is not 1 to 63 of A-Z a-z 0-9 _ -`);
    return join(this.folder, `${database}.duckdb`);
  }

  /** Gives undefined if there is no file. */
  async #read<T>(target: Target, use: (attached: Attachment) => Promise<T>): Promise<T | undefined> {
    const file = this.#file(target);
    if (!existsSync(file)) return undefined;
    return withThreadLock(file, async () => {
      await undoInterrupted(file, SNAPSHOT_WAIT_MS);
      return this.#visit(target, file, "read_only", SNAPSHOT_WAIT_MS, use);
    });
  }

  #write<T>(target: Target, file: string, waitMs: number, use: (attached: Attachment) => Promise<T>): Promise<T> {
    return withUndo(file, waitMs, (save) =>
      this.#visit(target, file, WRITE, waitMs, (attached) => save(attached).then(() => use(attached))),
    );
  }

  #visit<T>(
    target: Target,
    file: string,
    options: string,
    waitMs: number,
    use: (attached: Attachment) => Promise<T>,
  ): Promise<T> {
    return this.#shared.visit(file, options, waitMs, use).catch(asDamage(target));
  }
}

function asDamage(target: Target): (error: unknown) => never {
  return (error) => {
    const message = messageOf(error);
    throw /^[\w ]+ Error: /.test(message) && DAMAGE.test(message)
      ? new DamagedError(target, "DuckDB cannot read the file")
      : error;
  };
}

async function ledgerRows(target: Target, connection: DuckDBConnection, table: string): Promise<ledgers.TextRow[]> {
  try {
    return await run(connection, ledgers.selectLedger(table));
  } catch (error) {
    if (messageOf(error).startsWith("Catalog Error")) return [];
    throw messageOf(error).startsWith("Binder Error") ? new DamagedError(target, `${LEDGER} has lost a column`) : error;
  }
}

/** DuckDB checks a block only when it reads it, so this reads every value. */
async function canRead(attached: Attachment, table: CatalogTable): Promise<boolean> {
  await attached.reserve(table);
  try {
    await attached.rows(`select max(hash(columns(*))) from ${attached.qualify(table.name)}`);
    return true;
  } catch (error) {
    if (messageOf(error).startsWith("Catalog Error") || DAMAGE.test(messageOf(error))) return false;
    throw error;
  }
}

function removeDatabase(file: string): void {
  for (const suffix of ["", ".wal", ".wal.checkpoint", ".wal.recovery", UNDO, WRITER_LOCK])
    rmSync(file + suffix, { force: true });
}
