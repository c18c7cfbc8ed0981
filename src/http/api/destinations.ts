import { createLog } from "../../base/log.js";
import { Destinations } from "../../delivery/destinations.js";
import {
  listExportBuckets,
  removeExportBucket,
  setExportBucket,
  testExportBuckets,
} from "../../operations/export-buckets.js";
import {
  addOwnedWarehouse,
  listOwnedWarehouses,
  removeOwnedWarehouse,
  testOwnedWarehouses,
} from "../../operations/owned-warehouses.js";
import { type Handlers, HttpError, pageOf } from "./handler.js";

function found<T>(record: T | undefined, what: string): T {
  if (record === undefined) throw new HttpError(404, `There is no ${what}.`);
  return record;
}

function ofTenant<T extends { readonly tenant_id: string }>(all: readonly T[], tenant: string | undefined): T[] {
  return all.filter(({ tenant_id }) => tenant_id === (tenant ?? tenant_id));
}

export const DESTINATIONS: Handlers<"warehouses" | "buckets"> = {
  "GET /warehouses": async (input, { control }) =>
    pageOf(ofTenant(await listOwnedWarehouses(control), input.tenant), input, (one) => [one.name, one.tenant_id]),

  "POST /warehouses": ({ dry_run, ...warehouse }, { change }) =>
    change((control) => addOwnedWarehouse(control, warehouse)),

  "POST /warehouses/{name}/test": async ({ name }, { control }) =>
    found((await testOwnedWarehouses(control, name))[0], `warehouse ${name}`),

  "POST /warehouses/{name}/remove": ({ name }, { change }) => change((control) => removeOwnedWarehouse(control, name)),

  "GET /buckets": async (input, { control }) =>
    pageOf(ofTenant(await listExportBuckets(control), input.tenant), input, (one) => [one.url, one.tenant_id]),

  "POST /buckets": ({ dry_run, ...bucket }, { change }) => change((control) => setExportBucket(control, bucket)),

  "POST /buckets/{tenant}/test": async ({ tenant }, { control }) =>
    found((await testExportBuckets(control, tenant))[0], `bucket of ${tenant}`),

  "POST /buckets/{tenant}/remove": async ({ tenant, abandon, dry_run }, { control }) => {
    const bucket = found(ofTenant(await listExportBuckets(control), tenant)[0], `bucket of ${tenant}`);
    if (dry_run) return bucket;
    const destinations = await Destinations.open(control.config, control.state, createLog("warn"));
    return removeExportBucket(control, destinations, tenant, { abandon }).finally(() => destinations.close());
  },
};
