import { rawPath } from "../lake/paths.js";
import { joinBatches } from "../lake/raw.js";
import { audit } from "../state/audit.js";
import { readBodies } from "../state/batches.js";
import {
  closeLakeWrite,
  firstUnwritten,
  hasOpenLakeWrites,
  type LakeWrite,
  markWritten,
  openLakeWrite,
} from "../state/lake-writes.js";
import type { TenantLoad } from "../state/tenant-loads.js";
import { LOADER, type Stores } from "./stores.js";

// A batch moves from the state to the lake in three steps:
//
//   1. A transaction names the object, settles which batches it has, and records that a write is open.
//   2. The batches are read and the object is put.
//   3. A transaction takes the batches out of the state, and closes the write.
//
// After a crash at any point, the next writer puts the same bytes under the same name, so two writers do each other no
// harm. A writer and a chore could: the writer reads a batch, a purge takes a line out of that batch's object, and the
// writer's put brings the line back. So a chore waits for open writes, in `settleLake`.

/** Writes a tenant's batches to the lake, at least up to the sequence `through`, and takes them out of the state. */
export async function writeToLake(stores: Stores, tenantId: string, through: number): Promise<void> {
  const { state, destinations } = stores;
  for (;;) {
    const first = await firstUnwritten(state, tenantId);
    if (first === null || first > through) return;
    // A state that was restored may have batches that have been purged or erased since.
    await destinations.mark?.require(state);
    const write = await state.transaction((sql) => openLakeWrite(sql, tenantId, through));
    if (write === undefined) return;
    let written = false;
    try {
      written = await put(stores, write);
    } finally {
      await close(stores, write, written);
    }
  }
}

/**
 * Gets every batch that `load` knows of into the lake and out of the state. Once it gives true, nothing will write those
 * batches again, so their objects may be rewritten, moved or removed. False while another writer's put may still land.
 */
export async function settleLake(stores: Stores, { tenant, last_sequence }: TenantLoad): Promise<boolean> {
  await writeToLake(stores, tenant.tenantId, last_sequence);
  return !(await hasOpenLakeWrites(stores.state, tenant.tenantId, last_sequence));
}

/** False if another writer or an erasure has taken the batches out of the state first. */
async function put({ state, destinations }: Stores, write: LakeWrite): Promise<boolean> {
  const { tenant, name, batches } = write;
  const bodies = await readBodies(state, tenant.tenantId, batches);
  const whole = batches.flatMap((batch) => {
    const body = bodies.get(batch.sequence);
    return body === undefined ? [] : { ...batch, ...body };
  });
  if (whole.length < batches.length) return false;
  const path = rawPath(tenant, name);
  await destinations.lake.put(path, await joinBatches(tenant, write, whole));
  return true;
}

async function close(
  { state, destinations: { lake }, log }: Stores,
  write: LakeWrite,
  written: boolean,
): Promise<void> {
  const inTime = await state.transaction(async (sql) => {
    if (written) await markWritten(sql, write);
    return closeLakeWrite(sql, write);
  });
  if (inTime || !written) return;
  // This process froze, a chore gave up waiting for it, and the put may have landed after that chore. Nothing tells any
  // more which of the lines the chore took out, so all of them go.
  const path = rawPath(write.tenant, write.name);
  await lake.remove([path]);
  const { tenantId: tenant } = write.tenant;
  await audit(state, LOADER, "late object removed", { tenant, object: path });
  log.warn(
    { tenant, object: lake.locate(path) },
    "an object was written too late for a chore to see, so it is removed",
  );
}
