import { FAILURE_FILE, ROWS_FILE } from "../delivery/failed-packages.js";
import { failedPath, rawPath } from "../lake/paths.js";
import { readBatches } from "../state/batches.js";
import { readFailedRows } from "../state/failed-rows.js";
import { addIntentForAll } from "../state/intents.js";
import { interruptRouters } from "../state/meta.js";
import { retryNow } from "../state/tenant-loads.js";
import { type Control, isoTime, selectTenants } from "./control.js";

/** A batch, or a row that failed in one. */
export interface BatchView {
  readonly tenant_id: string;
  readonly batch: string;
  readonly state: "loaded" | "pending" | "failing" | "failed_row";
  readonly created_at: string | null;
  readonly source: string;
  readonly sequence?: number;
  readonly changes?: number;
  /** Null until the batch is in the lake. Several batches may name one object. */
  readonly raw_object?: string | null;
  readonly source_account_id?: string;
  readonly table?: string;
  readonly key?: string;
  readonly error?: string;
  readonly failed_package?: string;
}

/** Streams each tenant's waiting batches and failed rows, and its recently loaded batches if asked. */
export async function* listBatches(
  { state }: Control,
  { tenant: only, loaded = false }: { readonly tenant?: string; readonly loaded?: boolean },
): AsyncGenerator<BatchView> {
  for (const load of await selectTenants(state, only)) {
    const { tenant, loaded_sequence, error } = load;
    const tenant_id = tenant.tenantId;
    for (let after: number | undefined = loaded ? 0 : loaded_sequence; after !== undefined; ) {
      const page = await readBatches(state, tenant_id, after, 500);
      for (const { id, sequence, source, changes, created_at, object, former } of page) {
        const view = {
          tenant_id,
          batch: id,
          sequence,
          source,
          changes,
          created_at: isoTime(created_at),
          raw_object: object && rawPath(former ?? tenant, object),
        };
        if (sequence === loaded_sequence + 1 && error !== null) {
          yield { ...view, state: "failing", error, failed_package: failedPath(tenant, id, FAILURE_FILE) };
        } else yield { ...view, state: sequence <= loaded_sequence ? "loaded" : "pending" };
      }
      after = page.at(-1)?.sequence;
    }
    for (let after: string | undefined = ""; after !== undefined; ) {
      const page = await readFailedRows(state, tenant_id, after, 500);
      for (const { batch_id: batch, source, account, table, key, cause, failed_at } of page) {
        const row = { source, source_account_id: account, table, key, error: cause };
        yield {
          tenant_id,
          batch,
          state: "failed_row",
          created_at: isoTime(failed_at),
          ...row,
          failed_package: failedPath(tenant, batch, ROWS_FILE),
        };
      }
      after = page.at(-1)?.row_digest;
    }
  }
}

interface Retried {
  readonly failing_tenants: number;
  readonly failed_rows: number;
}

/** Ends the backoff of failing tenants, and has the current image of each failed row sent again. */
export function retryBatches({ state }: Control, tenantId?: string): Promise<Retried> {
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    const loads = await selectTenants(sql, tenantId);
    await retryNow(
      sql,
      loads.map(({ tenant }) => tenant.tenantId),
    );
    for (const { tenant, failed_rows } of loads) {
      if (failed_rows > 0) await addIntentForAll(sql, { kind: "resend_failed", tenant: tenant.tenantId });
    }
    return {
      failing_tenants: loads.filter(({ error, lake_error }) => (error ?? lake_error) !== null).length,
      failed_rows: loads.reduce((sum, { failed_rows }) => sum + failed_rows, 0),
    };
  });
}
