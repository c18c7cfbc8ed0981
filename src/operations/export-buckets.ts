import { randomUUID } from "node:crypto";
import { z } from "zod";
import { FatalError, messageOf, UsageError } from "../base/errors.js";
import { bucketSettings } from "../config/owned.js";
import { bucketConfig, externalIdOf } from "../delivery/buckets.js";
import type { Destinations } from "../delivery/destinations.js";
import { emptyBucket } from "../delivery/export.js";
import { Secrets } from "../delivery/secrets.js";
import { audit } from "../state/audit.js";
import { interruptRouters, readMeta } from "../state/meta.js";
import {
  deleteExportBucket,
  type ExportBucket,
  readExportBuckets,
  saveExportBucket,
} from "../state/owned-destinations.js";
import type { Sql } from "../state/sql.js";
import { oweExport, readLoad, retryNow } from "../state/tenant-loads.js";
import { type Control, requireTenant } from "./control.js";
import { type DestinationTest, testEach } from "./destination-tests.js";
import { identifier, parseInput } from "./input.js";

export const exportBucketInput = bucketSettings.safeExtend({ tenant_id: identifier });

export const exportBucketView = z.object({
  ...exportBucketInput.shape,
  external_id: z.string().nullable().describe("What the role's trust policy must require. Null without a role."),
});

export type ExportBucketView = z.output<typeof exportBucketView>;

function viewOf({ tenant_id, settings }: ExportBucket, stateId: string): ExportBucketView {
  return { tenant_id, ...settings, external_id: settings.role === undefined ? null : externalIdOf(stateId, tenant_id) };
}

async function requireBucket(sql: Sql, tenantId: string): Promise<ExportBucket> {
  const [bucket] = identifier.safeParse(tenantId).success ? await readExportBuckets(sql, tenantId) : [];
  if (bucket !== undefined) return bucket;
  throw new UsageError(`Tenant ${tenantId} has no bucket. "tenant-cdc buckets list" lists those that have.`);
}

/** On a timer, a tenant is exported only when it changes, which would leave the new place empty. */
async function exportAgain({ config }: Control, sql: Sql, tenantId: string): Promise<void> {
  if (config.export_every !== undefined && (await readLoad(sql, tenantId))?.loaded_at) await oweExport(sql, tenantId);
  await retryNow(sql, [tenantId]);
}

/** Sends a tenant's exports to a bucket of its own, or changes how that bucket is reached. Reads no secret. */
export async function setExportBucket(
  control: Control,
  input: z.input<typeof exportBucketInput>,
): Promise<ExportBucketView> {
  const { config, state, actor } = control;
  const { tenant_id, ...settings } = parseInput(exportBucketInput, input);
  const { url, secret, role } = settings;
  if (config.lake.url.startsWith("s3://") && config.lake.url.split("/")[2] === url.split("/")[2]) {
    throw new UsageError("That is the lake's bucket. Name the customer's own.");
  }
  return state.transaction(async (sql) => {
    await interruptRouters(sql);
    await requireTenant(sql, tenant_id);
    for (const { tenant_id: owner, settings: other } of await readExportBuckets(sql)) {
      if (owner === tenant_id && other.url !== url) {
        // No purge would find the exports in a bucket that was simply replaced.
        throw new UsageError(
          `Tenant ${owner} exports to ${other.url}. First run "tenant-cdc buckets remove ${owner}".`,
        );
      }
      if (owner !== tenant_id && (other.secret ?? other.role) === (secret ?? role)) {
        throw new UsageError(`${secret ?? role} is tenant ${owner}'s own. Give ${tenant_id} another.`);
      }
    }
    await saveExportBucket(sql, { tenant_id, settings });
    await exportAgain(control, sql, tenant_id);
    await audit(sql, actor, "buckets set", { tenant: tenant_id, ...settings });
    return viewOf({ tenant_id, settings }, (await readMeta(sql)).state_id);
  });
}

export async function listExportBuckets({ state }: Pick<Control, "state">): Promise<ExportBucketView[]> {
  const { state_id } = await readMeta(state);
  return (await readExportBuckets(state)).map((bucket) => viewOf(bucket, state_id));
}

/** Tests one tenant's bucket, or all, by writing and removing one small object. */
export async function testExportBuckets({ config, state }: Control, tenantId?: string): Promise<DestinationTest[]> {
  const all = tenantId === undefined ? await readExportBuckets(state) : [await requireBucket(state, tenantId)];
  const { state_id } = await readMeta(state);
  const secrets = new Secrets(config.envFile);
  const { probeBucket } = await import("../lake/s3.js");
  const named = all.map((bucket) => ({ ...bucket, name: bucket.settings.url }));
  return testEach(named, async ({ tenant_id, settings }) => {
    const probeAs = async (externalId: string): Promise<string> =>
      probeBucket(await bucketConfig(settings, externalId, secrets));
    const externalId = externalIdOf(state_id, tenant_id);
    const found = await probeAs(externalId);
    if (settings.role === undefined || !(await probeAs(randomUUID()).catch(() => false))) return found;
    throw new FatalError(
      `The role takes any external id, so another customer could name it too. Have its trust policy require ${externalId}.`,
    );
  });
}

/** Takes the exports out of a tenant's bucket, and forgets it. With `abandon` they stay, out of any purge's reach. */
export async function removeExportBucket(
  control: Control,
  destinations: Destinations,
  tenantId: string,
  { abandon = false }: { readonly abandon?: boolean },
): Promise<ExportBucketView> {
  const { state, actor } = control;
  const bucket = await requireBucket(state, tenantId);
  const empty = async (): Promise<void> => {
    const load = await readLoad(state, tenantId);
    if (!abandon && load !== undefined) await emptyBucket(state, destinations, load.tenant, bucket);
  };
  await empty().catch((error: unknown): never => {
    throw new FatalError(`${messageOf(error)} The bucket is still set. To leave its exports there, pass --abandon.`);
  });
  await state.transaction(async (sql) => {
    await deleteExportBucket(sql, tenantId);
    await exportAgain(control, sql, tenantId);
    await audit(sql, actor, "buckets remove", { tenant: tenantId, url: bucket.settings.url, abandoned: abandon });
  });
  // An export may have ended in between. One that ends from now on removes its own files.
  await empty();
  return viewOf(bucket, (await readMeta(state)).state_id);
}
