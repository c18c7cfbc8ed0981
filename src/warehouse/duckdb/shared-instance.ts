import type { DuckDBInstance } from "@duckdb/node-api";
import type { CatalogTable } from "../catalog.js";
import { scratchPath } from "../scratch.js";
import { duckdb } from "./dialect.js";
import { memoryLimit, openInstance, roomFor, withConnection } from "./engine.js";
import { whenUnlocked } from "./file-lock.js";
import { Attachment } from "./transaction.js";

/** One instance that each visit attaches a file to, which costs far less than an instance for each. */
export class SharedInstance {
  #instance: Promise<DuckDBInstance> | undefined;
  #visits = 0;
  /** The room that the tables now in use need, and the room that the memory limit allows for. */
  #room = 0;
  #allowed = 0;
  /** The visits that have put off their vacuum. The setting is the whole instance's, so others skip theirs meanwhile. */
  #withoutVacuum = 0;

  constructor(private readonly folder: string) {}

  async visit<T>(file: string, options: string, waitMs: number, use: (attached: Attachment) => Promise<T>): Promise<T> {
    this.#instance ??= openInstance(":memory:", {
      temp_directory: scratchPath(this.folder),
      // Every visit ends in a checkpoint, and compressing would more than double what a load costs.
      force_compression: "uncompressed",
    });
    const opened = this.#instance;
    const alias = `visit_${++this.#visits}`;
    return withConnection(await opened, async (connection) => {
      const attach = `attach ${duckdb.literal(file)} as ${alias} (type duckdb, ${options})`;
      await whenUnlocked(file, waitMs, () => connection.run(attach));
      let reserved = 0;
      const reserve = async (table: CatalogTable): Promise<void> => {
        const room = roomFor(table);
        if (room === 0) return;
        reserved += room;
        this.#room += room;
        this.#allowed = Math.max(this.#allowed, this.#room);
        await connection.run(`set memory_limit = '${memoryLimit(this.#allowed)}'`);
      };
      let putsOffVacuum = false;
      const putOffVacuum = async (): Promise<void> => {
        putsOffVacuum = true;
        this.#withoutVacuum++;
        await connection.run("set max_vacuum_tasks = 0");
      };
      try {
        return await use(new Attachment(connection, alias, this.folder, reserve, putOffVacuum));
      } catch (error) {
        // Fails if no transaction is open.
        await connection.run("rollback").catch(() => {});
        throw error;
      } finally {
        // What was committed is in the file's log. But a failed checkpoint can leave the instance unusable for all.
        await connection.run(`detach ${alias}`).catch(() => (this.#instance === opened ? this.close() : undefined));
        this.#room -= reserved;
        if (putsOffVacuum && --this.#withoutVacuum === 0)
          await connection.run("reset max_vacuum_tasks").catch(() => {});
      }
    });
  }

  /** Visits under way finish, and the next one opens a new instance. */
  async close(): Promise<void> {
    const instance = this.#instance;
    this.#instance = undefined;
    (await instance)?.closeSync();
  }
}
