import { FatalError, messageOf } from "../base/errors.js";
import { forEachChange, nameOf } from "../delivery/changes.js";
import { compareWarehouse, type Difference } from "../delivery/compare.js";
import type { Destinations } from "../delivery/destinations.js";
import { LedgerMismatch } from "../delivery/ledger.js";
import type { Change } from "../model/change.js";
import { readBatches } from "../state/batches.js";
import { readSources } from "../state/sources.js";
import type { TenantLoad } from "../state/tenant-loads.js";
import type { Shape } from "../values/shape.js";
import { type Control, requireTenant } from "./control.js";
import { TenantRowsOpener } from "./tenant-rows.js";
import { readUnfinished } from "./unfinished.js";
import { checkDestination } from "./warehouses.js";

export interface Verification {
  readonly tenant_id: string;
  /** The live rows that the state says it holds. */
  readonly rows: number;
  /** Rows left out because a batch was changing them, or because the tenant may not have their newest values yet. */
  readonly in_flight: number;
  readonly rows_with_deleted_parent: number;
  readonly missing: number;
  readonly extra: number;
  readonly different: number;
  /** At most `MAX_LISTED`. */
  readonly differences: readonly Difference[];
  /** Why the tenant could not be verified, or why its warehouse is not where the state left it. */
  readonly error: string | null;
}

const MAX_LISTED = 100_000;

/** Compares a tenant's warehouse with the state, value for value. Pass one `opener` for many tenants. */
export async function verifyTenant(
  control: Control,
  destinations: Destinations,
  tenantId: string,
  opener: TenantRowsOpener = new TenantRowsOpener(control.state),
): Promise<Verification> {
  const turns = async (): Promise<string> => (await readSources(control.state)).map(({ turn }) => turn).join();
  const load = await requireTenant(control.state, tenantId);
  let pass = newPass();
  try {
    const before = await turns();
    pass = await compare(control, destinations, opener, load, () => true);
    // A row can pass between two of the tenant's stores with no batch, and so slip past the scan. Not twice, though.
    if (pass.differences.size > 0 && pass.unlisted.length === 0 && before !== (await turns())) {
      const first = pass.differences;
      pass = await compare(control, destinations, opener, await requireTenant(control.state, tenantId), (name) =>
        first.has(name),
      );
    }
  } catch (cause) {
    pass.error = messageOf(cause);
  }
  const differences = [...pass.differences.values()];
  const kinds = [...differences.map(({ kind }) => kind), ...pass.unlisted];
  const count = (kind: Difference["kind"]): number => kinds.filter((one) => one === kind).length;
  return {
    tenant_id: tenantId,
    rows: pass.rows,
    in_flight: pass.inFlight,
    rows_with_deleted_parent: pass.orphans,
    missing: count("missing"),
    extra: count("extra"),
    different: count("different"),
    differences,
    error: pass.error,
  };
}

interface Pass {
  rows: number;
  orphans: number;
  inFlight: number;
  readonly differences: Map<string, Difference>;
  readonly unlisted: Difference["kind"][];
  error: string | null;
}

function newPass(): Pass {
  return { rows: 0, orphans: 0, inFlight: 0, differences: new Map(), unlisted: [], error: null };
}

/** Whatever changed on either side during the comparison is in a batch that was not loaded at its start. */
async function compare(
  { config, state }: Control,
  destinations: Destinations,
  opener: TenantRowsOpener,
  load: TenantLoad,
  suspected: (name: string) => boolean,
): Promise<Pass> {
  const { tenantId } = load.tenant;
  const rebuilding = new FatalError("It is being rebuilt. Verify it when a run has finished that.");
  const unfinished = (await readUnfinished(state, [load])).map(({ kind }) => kind);
  if (unfinished.includes("policy"))
    throw new FatalError("Its columns are being changed. Verify it when a run has finished that.");
  if (unfinished.includes("rebuild")) throw rebuilding;

  const changing = new Set<string>();
  let sequence = load.loaded_sequence;
  const catchUp = async (): Promise<void> => {
    const { last_sequence, epoch } = await requireTenant(state, tenantId);
    if (epoch !== load.epoch) throw rebuilding;
    while (sequence < last_sequence) {
      const batches = await readBatches(state, tenantId, sequence, 100);
      if (batches[0]?.sequence !== sequence + 1)
        throw new FatalError("It changed too much meanwhile. Pause it, and verify again.");
      await forEachChange({ state, lake: destinations.lake }, load.tenant, batches, (change) =>
        changing.add(structuredClone(nameOf(change))),
      );
      sequence += batches.length;
    }
  };
  await catchUp();

  const pass = newPass();
  const rows = await opener.open(tenantId);
  const shapes = new Map<string, Shape>();
  async function* expected(table: string): AsyncGenerator<Change[]> {
    for await (const page of rows.pages(table)) {
      yield page.flatMap(([source, row]) => {
        const { scope, key, parent } = row;
        const { image = null, shape = null } = rows.deliveredOf(source, row) ?? {};
        const name = { source, account: scope.account.name, table, key };
        pass.rows++;
        if (rows.isBehind(row)) changing.add(structuredClone(nameOf(name)));
        if (parent !== null && !parent.isUnseen && parent.live === null && parent.held === null) pass.orphans++;
        if (shape !== null && !shapes.has(shape)) shapes.set(shape, JSON.parse(shape));
        return { ...name, image, shape: shapes.get(shape ?? "") ?? null };
      });
    }
  }
  const destination = await destinations.find(state, load.tenant);
  if (destination === undefined && load.last_sequence === 0) return pass;
  if (destination === undefined)
    throw new FatalError('It has no database. Register it with "tenant-cdc tenants import".');
  await checkDestination(state, destination, load).catch((error: unknown) => {
    // The differences still show what a rebuild would change.
    if (!(error instanceof LedgerMismatch)) throw error;
    pass.error = error.message;
  });
  const found = compareWarehouse(
    destination.warehouse,
    destination.target,
    config.tables,
    expected,
    rows.tables,
    load.loaded_sequence,
  );
  let caughtUp = false;
  for await (const difference of found) {
    // Listing has a limit, which rows in flight must not use up.
    if (pass.differences.size === MAX_LISTED && !caughtUp) caughtUp = await catchUp().then(() => true);
    const name = nameOf(difference);
    if (changing.has(name) || !suspected(name)) continue;
    if (pass.differences.size < MAX_LISTED) pass.differences.set(name, difference);
    else pass.unlisted.push(difference.kind);
  }
  await catchUp();
  for (const name of changing) pass.differences.delete(name);
  pass.inFlight = changing.size;
  return pass;
}
