import { type Command, Option } from "commander";
import type { DestinationTest } from "../operations/destination-tests.js";
import { reporting, withControl, withDestinations } from "./context.js";
import { type Flags, list, report } from "./output.js";

const warehouses = (): Promise<typeof import("../operations/owned-warehouses.js")> =>
  import("../operations/owned-warehouses.js");
const buckets = (): Promise<typeof import("../operations/export-buckets.js")> =>
  import("../operations/export-buckets.js");

const WHERE = "env:NAME, file:/PATH or aws:SECRET_ID";
const NO_WAREHOUSES = 'No customer owns a warehouse. Add one with "tenant-cdc warehouses add".';
const NO_BUCKETS = 'No tenant has a bucket. Set one with "tenant-cdc buckets set".';

interface AddFlags extends Flags {
  readonly tenant: string;
  readonly secret: string;
  readonly type: "postgres" | "redshift";
  readonly iamRole?: string;
  readonly region?: string;
  readonly loadEvery?: string;
  readonly timeout?: string;
}

interface SetFlags extends Flags {
  readonly region: string;
  readonly secret?: string;
  readonly role?: string;
}

async function reportTests(flags: Flags, tests: readonly DestinationTest[], none: string): Promise<void> {
  const lines = tests.map(({ name, ok, detail }) => `${ok ? "ok    " : "FAILED"} ${name}: ${detail}`);
  await report(flags, tests, ...(lines.length > 0 ? lines : [none]));
  if (tests.some(({ ok }) => !ok)) process.exitCode = 1;
}

export function addOwnedWarehouseCommands(program: Command): void {
  const group = program.command("warehouses").description("keep the warehouses that customers own");

  reporting(
    group,
    "add <name>",
    "add a customer's warehouse, or replace its settings",
    "warehouses add taco_dw --tenant taco_town --secret env:TACO_URL",
  )
    .requiredOption("--tenant <id>", "the one tenant whose rows it may take")
    .requiredOption("--secret <reference>", `where its URL is: ${WHERE}`)
    .addOption(new Option("--type <type>", "the kind of server").choices(["postgres", "redshift"]).default("postgres"))
    .option("--iam-role <arn>", "on Redshift, the role that COPY reads the staged files with")
    .option("--region <region>", "on Redshift, the lake's region, if it is not the cluster's")
    .option("--load-every <time>", "load at most this often")
    .option("--timeout <time>", "how long one statement may take")
    .action(async (name: string, flags: AddFlags, command: Command) => {
      const { json, tenant, iamRole, loadEvery, ...rest } = flags;
      const given = { ...(iamRole && { iam_role: iamRole }), ...(loadEvery && { load_every: loadEvery }) };
      const { addOwnedWarehouse } = await warehouses();
      const added = await withControl(command, (control) =>
        addOwnedWarehouse(control, { name, tenant_id: tenant, ...rest, ...given }),
      );
      await report(
        flags,
        added,
        `The warehouse ${name} is tenant ${tenant}'s own.`,
        added.schema === null &&
          'Register the tenant on it with "tenant-cdc tenants import", with its schema as tenant_database.',
        `Try it with "tenant-cdc warehouses test ${name}".`,
      );
    });

  reporting(group, "list", "list the warehouses that customers own", "warehouses list --json").action(
    async (flags: Flags, command: Command) => {
      await list(
        flags,
        await withControl(command, (await warehouses()).listOwnedWarehouses),
        [
          ["WAREHOUSE", (one) => one.name],
          ["TYPE", (one) => one.type],
          ["TENANT", (one) => one.tenant_id],
          ["SCHEMA", (one) => one.schema],
          ["SECRET", (one) => one.secret],
        ],
        NO_WAREHOUSES,
      );
    },
  );

  reporting(
    group,
    "test [name]",
    "try the secret, the login and the schema; exits 1 on a failure",
    "warehouses test taco_dw",
  ).action(async (name: string | undefined, flags: Flags, command: Command) => {
    const { testOwnedWarehouses } = await warehouses();
    await reportTests(
      flags,
      await withControl(command, (control) => testOwnedWarehouses(control, name)),
      NO_WAREHOUSES,
    );
  });

  reporting(group, "remove <name>", "forget a warehouse that its tenant has left", "warehouses remove taco_dw").action(
    async (name: string, flags: Flags, command: Command) => {
      const { removeOwnedWarehouse } = await warehouses();
      const removed = await withControl(command, (control) => removeOwnedWarehouse(control, name));
      await report(flags, removed, `The warehouse ${name} is removed. No purge or erasure reaches what is left in it.`);
    },
  );
}

export function addBucketCommands(program: Command): void {
  const group = program.command("buckets").description("send a tenant's exports to a bucket of its own");

  reporting(
    group,
    "set <tenant> <url>",
    "set a tenant's bucket, or change how it is reached",
    "buckets set taco_town s3://taco-data/kds --region us-east-1 --role arn:aws:iam::123456789012:role/exports",
  )
    .requiredOption("--region <region>", "the bucket's region")
    .option("--secret <reference>", `where its access key is: ${WHERE}`)
    .option("--role <arn>", "the customer's role to assume, in place of a key")
    .action(async (tenant: string, url: string, flags: SetFlags, command: Command) => {
      const { json, ...settings } = flags;
      const { setExportBucket } = await buckets();
      const set = await withControl(command, (control) =>
        setExportBucket(control, { tenant_id: tenant, url, ...settings }),
      );
      await report(
        flags,
        set,
        `The exports of ${tenant} go to ${url}.`,
        set.external_id !== null && `The role's trust policy must require the external id ${set.external_id}`,
        `Try it with "tenant-cdc buckets test ${tenant}".`,
      );
    });

  reporting(group, "list", "list the tenants' buckets", "buckets list --json").action(
    async (flags: Flags, command: Command) => {
      await list(
        flags,
        await withControl(command, (await buckets()).listExportBuckets),
        [
          ["TENANT", (one) => one.tenant_id],
          ["BUCKET", (one) => one.url],
          ["ACCESS", (one) => one.secret ?? one.role],
          ["EXTERNAL ID", (one) => one.external_id],
        ],
        NO_BUCKETS,
      );
    },
  );

  reporting(
    group,
    "test [tenant]",
    "write and remove one small object; exits 1 on a failure",
    "buckets test taco_town",
  ).action(async (tenant: string | undefined, flags: Flags, command: Command) => {
    const { testExportBuckets } = await buckets();
    await reportTests(flags, await withControl(command, (control) => testExportBuckets(control, tenant)), NO_BUCKETS);
  });

  reporting(
    group,
    "remove <tenant>",
    "take the exports out of a tenant's bucket, and forget it",
    "buckets remove taco_town",
  )
    .option("--abandon", "leave the exports there, as when the bucket can no longer be reached")
    .action(async (tenant: string, flags: Flags & { abandon?: boolean }, command: Command) => {
      const { removeExportBucket } = await buckets();
      const removed = await withControl(command, (control) =>
        withDestinations(control, (destinations) => removeExportBucket(control, destinations, tenant, flags)),
      );
      const files = flags.abandon
        ? "Its exports stay there, and no purge or erasure reaches them"
        : "Its exports are removed";
      await report(flags, removed, `Tenant ${tenant} no longer exports to ${removed.url}. ${files}.`);
    });
}
