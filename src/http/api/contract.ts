import { z } from "zod";
import { destinationTest } from "../../operations/destination-tests.js";
import { exportBucketInput, exportBucketView } from "../../operations/export-buckets.js";
import { identifier as id } from "../../operations/input.js";
import { ownedWarehouseInput, ownedWarehouseView } from "../../operations/owned-warehouses.js";
import { TENANT_CONDITIONS } from "../../operations/tenant-views.js";
import * as records from "./records.js";
import { listOf } from "./records.js";

export interface Route {
  readonly name: string;
  readonly summary: string;
  /** It needs a read-write token, and its answer gains the fields of `Changed`. */
  readonly writes?: true;
  /** The parameters of the path and, for a GET, of the query or, for a POST, of the JSON body. */
  readonly input: z.ZodObject;
  readonly output: z.ZodObject;
}

export const Changed = z.object({
  dry_run: z.boolean(),
  warning: z.string().nullable().describe("The change stands, and something about it needs attention."),
});

const MAX_LINES = 1000;

const text = z
  .string()
  .max(2000)
  .refine((value) => !value.includes("\0"), "must not hold a NUL");
const name = text.min(1);
const serial = z.string().regex(/^\d{1,15}$/, "is not an id. Take one from the list");
const input = z.strictObject;

const limit = z.coerce.number().int().min(1).max(1000).default(50);
const paging = { offset: z.coerce.number().int().min(0).default(0), limit };
const search = text.trim().optional().describe("Text that any of the names holds, in any case.");
const pageOf = <T extends z.ZodType>(item: T) => z.object({ items: listOf(item), total: z.int() });

const mustChoose = z.boolean().describe("True to check the change and say what it would do, and write nothing.");
const dry_run = mustChoose.default(false);

const store = {
  source: id,
  store: name,
  account: text.optional().describe("Needed if several accounts have the store."),
};

const heldFilters = {
  source: id.optional(),
  reason: z.enum(records.REASONS).optional(),
  table: name.optional(),
  account: name.optional(),
  store: name.optional(),
  cause: serial.optional(),
};
const heldKind = z.enum(["quarantined", "parked"]);
const heldIds = z.array(serial).min(1).max(MAX_LINES).optional();

const tenantLines = z
  .array(
    input({ tenant_id: id, tenant_database: id, warehouse: id.default("default"), active: z.boolean().default(true) }),
  )
  .max(MAX_LINES);

const mappingLines = z
  .array(
    input({
      source: id,
      source_account_id: text.default(""),
      store_guid: name,
      company_id: id,
      tenant_id: id,
      active: z.boolean().default(true),
    }),
  )
  .max(MAX_LINES);

const revision = z.int().nullable().describe("Null if nothing was written.");
const Imported = z.object({ added: z.int(), updated: z.int(), unchanged: z.int(), revision });
const TenantsImported = Imported.extend({
  needs_rebuild: listOf(z.string()).describe("Loaded tenants that get another database, which starts empty."),
});
const StoreChanged = z.object({ source: z.string(), account: z.string(), store: z.string(), revision });

const onTenant = {
  writes: true,
  input: input({ tenant: id, dry_run }),
  output: z.object({ tenant: records.TenantDetail }),
} as const;

/** All of `/api/v1`. Requests are validated by it, and the OpenAPI document and the console's types come from it. */
export const CONTRACT = {
  "GET /setup": {
    name: "getSetup",
    summary: "The caller's token, and the configured sources, warehouses and tables",
    input: input({}),
    output: records.Setup,
  },
  "GET /status": {
    name: "getStatus",
    summary: "What is wrong, and the counts and lag",
    input: input({}),
    output: records.Status,
  },
  "GET /upstreams": {
    name: "listUpstreams",
    summary: "The log and the tables of each source that reads PostgreSQL directly",
    input: input({}),
    output: z.object({ items: listOf(records.Upstream) }),
  },

  "GET /tenants": {
    name: "listTenants",
    summary: "List the tenants that are not erased",
    input: input({
      search,
      condition: z.enum(TENANT_CONDITIONS).optional(),
      order: z.enum(["id", "worst"]).default("id"),
      ...paging,
    }),
    output: pageOf(records.Tenant),
  },
  "POST /tenants": {
    name: "importTenants",
    summary: "Add and update tenants, all or none",
    writes: true,
    input: input({ tenants: tenantLines.min(1), dry_run }),
    output: TenantsImported,
  },
  "POST /tenants/set-company": {
    name: "setCompany",
    summary: "Correct the company of tenants",
    writes: true,
    input: input({ tenants: z.array(id).min(1).max(MAX_LINES), company_id: id, dry_run }),
    output: z.object({ tenants: listOf(z.object({ tenant_id: z.string(), from: z.string() })), revision }),
  },
  "GET /tenants/{tenant}": {
    name: "getTenant",
    summary: "One tenant",
    input: input({ tenant: id }),
    output: records.TenantDetail,
  },
  "GET /tenants/{tenant}/batches": {
    name: "listBatches",
    summary: "List a tenant's waiting batches, and then its failed rows",
    input: input({ tenant: id, ...paging }),
    output: pageOf(records.Batch),
  },
  "POST /tenants/{tenant}/pause": { name: "pauseTenant", summary: "Stop loading a tenant", ...onTenant },
  "POST /tenants/{tenant}/resume": { name: "resumeTenant", summary: "Load a paused tenant again", ...onTenant },
  "POST /tenants/{tenant}/retry": {
    name: "retryTenant",
    summary: "Try a failing tenant at once, and send its failed rows again",
    ...onTenant,
  },
  "POST /tenants/{tenant}/rebuild": {
    name: "rebuildTenant",
    summary: "Fill a tenant's warehouse again from the state",
    ...onTenant,
  },
  "POST /tenants/{tenant}/erase": {
    name: "eraseTenant",
    summary: "Start to remove a tenant's warehouse, lake objects and rows for good",
    writes: true,
    input: input({ tenant: id, dry_run: mustChoose }),
    output: z.object({ plan: records.ErasurePlan.nullable().describe("Null if the erasure had started before.") }),
  },
  "GET /tenants/{tenant}/erasure": {
    name: "getErasure",
    summary: "How far a tenant's erasure is, and its receipt",
    input: input({ tenant: id }),
    output: records.Erasure,
  },

  "GET /mappings": {
    name: "listMappings",
    summary: "List mappings, by store and then newest first",
    input: input({
      search,
      source: id.optional(),
      account: text.optional(),
      store: name.optional(),
      tenant: id.optional(),
      revisions: z.enum(["current", "all"]).default("current"),
      ...paging,
    }),
    output: pageOf(records.Mapping),
  },
  "POST /mappings": {
    name: "importMappings",
    summary: "Add and update mappings, and with them any tenants, all or none",
    writes: true,
    input: input({
      mappings: mappingLines.min(1),
      tenants: tenantLines.default([]),
      replace: z
        .boolean()
        .default(false)
        .describe(
          "Whether a store that has no rows yet may get another tenant, and a registered tenant may be changed.",
        ),
      dry_run,
    }),
    output: Imported.extend({
      releases: z.int().describe("The held events that get a tenant."),
      needs_snapshot: listOf(records.StoreName).describe("Erased stores, whose rows the source must send again."),
      tenants: TenantsImported,
    }),
  },
  "POST /mappings/move": {
    name: "moveStore",
    summary: "Give a store and its rows to another tenant",
    writes: true,
    input: input({
      ...store,
      tenant: id,
      history: z.enum(["keep", "purge"]).describe("What becomes of the store's values in the old tenant's lake."),
      company: id.optional().describe("The company of a tenant that has no store yet."),
      from: id.optional().describe("The earlier owner to purge, of a store that has moved already."),
      dry_run,
    }).refine(({ from, history }) => from === undefined || history === "purge", "from needs the history purge"),
    output: StoreChanged.extend({
      from: z.string(),
      to: z.string(),
      moves_rows: z.boolean(),
      not_purged: z.object({ tenants: listOf(z.string()), databases: listOf(records.DatabaseName) }).nullable(),
    }),
  },
  "POST /mappings/ignore": {
    name: "ignoreStore",
    summary: "Mark a store as deliberately nobody's",
    writes: true,
    input: input({ ...store, dry_run }),
    output: StoreChanged.extend({
      from: z.string().nullable().describe("The tenant that loses the store's rows."),
      known: z.boolean().describe("False if no mapping or held event names the store, which may be misspelt."),
      held_events: z.int().describe("Those that are no longer held."),
    }),
  },
  "POST /mappings/confirm": {
    name: "confirmMappings",
    summary: "Go on without the changes that a restored state has lost",
    writes: true,
    input: input({ dry_run: mustChoose }),
    output: z.object({ lost: listOf(z.string()), damaged: listOf(z.string()), confirmed: z.boolean() }),
  },

  "GET /warehouses": {
    name: "listWarehouses",
    summary: "List the warehouses that customers own",
    input: input({ search, tenant: id.optional(), ...paging }),
    output: pageOf(ownedWarehouseView),
  },
  "POST /warehouses": {
    name: "addWarehouse",
    summary: "Add a customer's warehouse, or replace its settings",
    writes: true,
    input: ownedWarehouseInput.safeExtend({ dry_run }),
    output: ownedWarehouseView,
  },
  "POST /warehouses/{name}/test": {
    name: "testWarehouse",
    summary: "Try a warehouse's secret, login and schema",
    writes: true,
    input: input({ name: id }),
    output: destinationTest,
  },
  "POST /warehouses/{name}/remove": {
    name: "removeWarehouse",
    summary: "Forget a warehouse that its tenant has left",
    writes: true,
    input: input({ name: id, dry_run }),
    output: ownedWarehouseView,
  },
  "GET /buckets": {
    name: "listBuckets",
    summary: "List the buckets that take tenants' exports",
    input: input({ search, tenant: id.optional(), ...paging }),
    output: pageOf(exportBucketView),
  },
  "POST /buckets": {
    name: "setBucket",
    summary: "Set a tenant's bucket, or change how it is reached",
    writes: true,
    input: exportBucketInput.safeExtend({ dry_run }),
    output: exportBucketView,
  },
  "POST /buckets/{tenant}/test": {
    name: "testBucket",
    summary: "Write and remove one small object in a tenant's bucket",
    writes: true,
    input: input({ tenant: id }),
    output: destinationTest,
  },
  "POST /buckets/{tenant}/remove": {
    name: "removeBucket",
    summary: "Take the exports out of a tenant's bucket, and forget it",
    writes: true,
    input: input({ tenant: id, abandon: z.boolean().default(false).describe("Leave the exports there."), dry_run }),
    output: exportBucketView,
  },

  "GET /causes": {
    name: "listCauses",
    summary: "List the root causes of held events, the largest first",
    input: input({ search, source: id.optional(), account: text.optional(), store: name.optional(), ...paging }),
    output: pageOf(records.Cause),
  },
  "GET /causes/{cause}": {
    name: "getCause",
    summary: "One root cause",
    input: input({ cause: serial }),
    output: records.Cause,
  },
  "GET /held-events": {
    name: "listHeldEvents",
    summary: "List held events, oldest first",
    input: input({ kind: heldKind.optional(), ...heldFilters, after: serial.optional(), limit }),
    output: z.object({
      items: listOf(records.HeldEvent),
      next: z.string().nullable().describe("The `after` of the next page, if there is one."),
    }),
  },
  "GET /held-events/{event}": {
    name: "getHeldEvent",
    summary: "One held event, with its message and its root cause",
    input: input({ event: serial }),
    output: records.HeldEventDetail,
  },
  "POST /held-events/discard": {
    name: "discardHeldEvents",
    summary: "Drop held events for good",
    writes: true,
    input: input({
      kind: heldKind,
      ids: heldIds,
      ...heldFilters,
      all: z.boolean().default(false),
      dry_run: mustChoose,
    }).refine(
      ({ kind, all, dry_run, ...filters }) => all || Object.keys(filters).length > 0,
      "say which events to discard: by ids, with a filter, or all",
    ),
    output: z.object({ events: z.int() }),
  },
  "POST /held-events/replay": {
    name: "replayHeldEvents",
    summary: "Decode and resolve quarantined events again",
    writes: true,
    input: input({ ids: heldIds, ...heldFilters, dry_run }),
    output: z.object({ events: z.int() }),
  },

  // A POST, since a key may be personal data, and proxies log addresses.
  "POST /explain": {
    name: "explainRow",
    summary: "Tell where a row is, and why",
    input: input({
      table: name,
      key: z.array(text).min(1).max(32).describe("One value for each column of the key."),
      source: id.optional(),
      account: text.optional(),
      tenant: id.optional(),
    }),
    output: z.object({
      items: listOf(records.Explanation).describe("One for each source and account that has the key."),
    }),
  },
} as const satisfies Record<`${"GET" | "POST"} /${string}`, Route>;

type Contract = typeof CONTRACT;
export type Endpoint = keyof Contract;
/** What a caller sends, and the same with its defaults filled in. */
export type Sent<E extends Endpoint> = z.input<Contract[E]["input"]>;
export type Input<E extends Endpoint> = z.output<Contract[E]["input"]>;
/** What a handler gives, and what the caller gets. */
export type Output<E extends Endpoint> = z.output<Contract[E]["output"]>;
export type Answer<E extends Endpoint> = Output<E> &
  (Contract[E] extends { writes: true } ? z.output<typeof Changed> : unknown);

export interface Listed extends Route {
  readonly endpoint: Endpoint;
  readonly method: "GET" | "POST";
  readonly path: string;
  readonly pathNames: readonly string[];
}

export const ROUTES: readonly Listed[] = (Object.entries(CONTRACT) as [Endpoint, Route][]).map(([endpoint, route]) => ({
  ...route,
  endpoint,
  method: endpoint.startsWith("GET") ? "GET" : "POST",
  path: endpoint.slice(endpoint.indexOf("/")),
  pathNames: endpoint.match(/(?<=\{)\w+/g) ?? [],
  output: route.writes ? route.output.extend(Changed.shape) : route.output,
}));
