import type { PostgresSourceConfig } from "../../config/postgres-source.js";
import type { Tables } from "../../config/tables.js";
import type { Inspection, Released, TableProgress, Upstream } from "../upstream.js";
import { readCursor } from "./cursor.js";

/** `status` often needs only the cursor, so the driver is loaded when the database is asked. */
export class PostgresUpstream implements Upstream {
  constructor(
    private readonly source: string,
    private readonly config: PostgresSourceConfig,
    private readonly tables: Tables,
  ) {}

  progress(text: string | null): TableProgress[] {
    const cursor = readCursor(text);
    if (cursor === undefined) return [];
    const { tables, stopped, snapshots } = cursor.plan;
    const followed = tables.map(([table, { rows }]): TableProgress => {
      const at = snapshots.findIndex((one) => one.table === table);
      const estimated_rows = snapshots[at]?.estimate;
      if (estimated_rows === undefined) return { table, state: "streaming", problem: null, rows, estimated_rows: null };
      const progress = at === 0 ? cursor.progress : null;
      return {
        table,
        state: progress ? "reading" : "waiting",
        problem: null,
        rows: progress?.rows ?? 0,
        estimated_rows,
      };
    });
    const others = stopped.map(
      ([table, problem]): TableProgress => ({
        table,
        state: problem ? "stopped" : "absent",
        problem,
        rows: null,
        estimated_rows: null,
      }),
    );
    return [...followed, ...others];
  }

  async heldLogBytes(): Promise<number | null> {
    return (await import("./commands.js")).heldLogBytes(this.source, this.config);
  }

  async check(cursor: string | null): Promise<string> {
    return (await import("./commands.js")).check(this.source, this.config, this.tables, readCursor(cursor));
  }

  async release(): Promise<Released> {
    return (await import("./commands.js")).release(this.source, this.config);
  }

  async inspect(cursorNow: () => Promise<string | null>): Promise<Inspection> {
    return (await import("./inspection.js")).inspectDatabase(this.source, this.config, this.tables, cursorNow);
  }
}
