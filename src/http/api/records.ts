import { z } from "zod";
import { QUARANTINE_REASONS } from "../../model/problem.js";
import { CONCERN_CODES, SOURCE_CONDITIONS } from "../../operations/concerns.js";
import { TENANT_CONDITIONS } from "../../operations/tenant-views.js";
import { TABLE_STATES } from "../../source/upstream.js";

// What the API answers with. An answer is parsed by its schema, so it holds no field that the document lacks.

/** The schemas that the OpenAPI document refers to by name. */
export const NAMED = new Map<z.ZodType, string>();

function named<T extends z.ZodType>(id: string, schema: T): T {
  NAMED.set(schema, id);
  return schema;
}

export function listOf<T extends z.ZodType>(item: T): z.ZodReadonly<z.ZodArray<T>> {
  return z.array(item).readonly();
}

const text = z.string();
const maybeText = text.nullable();
const count = z.int();
const flag = z.boolean();
const time = maybeText.describe("An ISO 8601 time in UTC.");

export const Failure = named("Failure", z.object({ error: text.describe("The cause, and the next step.") }));

export const Setup = named(
  "Setup",
  z.object({
    token: z.object({ name: text, access: z.enum(["read-only", "read-write"]) }),
    sources: listOf(text),
    warehouses: listOf(text).describe("Those of the configuration, which any tenant can be given."),
    tables: listOf(z.object({ name: text, key: listOf(text) })),
  }),
);

const Counts = named(
  "Counts",
  z.object({
    received: count,
    routed: count,
    duplicate: count,
    superseded: count,
    ignored: count,
    parked: count,
    quarantined: count,
    discarded: count,
  }),
);

export const Concern = named(
  "Concern",
  z.object({
    code: z.enum(CONCERN_CODES),
    severity: z.enum(["critical", "warning"]).describe("Critical if a source or the loaders have stopped."),
    what: text,
    since: time,
    fix: text,
    tenant_id: maybeText.describe("The worst of the tenants that it is about."),
  }),
);

const Source = named(
  "Source",
  z.object({
    source: text,
    condition: z.enum(SOURCE_CONDITIONS),
    events: Counts,
    router: maybeText.describe("The process that routes it."),
    polled_at: time,
    error: maybeText,
    last_event_at: time,
    lag_seconds: z.number().nullable().describe("How long after its commit the last event was routed."),
    has_tasks: flag.describe("Whether a release, move or command is still to be carried out."),
    changing_rules: flag,
  }),
);

export const Status = named(
  "Status",
  z.object({
    now: text.describe("The server's time."),
    concerns: listOf(Concern).describe("What is wrong, the gravest first."),
    events: Counts,
    sources: listOf(Source),
    tenants: z.object({
      total: count,
      by_condition: z.partialRecord(z.enum(TENANT_CONDITIONS), count),
      pending_batches: count,
      failed_rows: count,
    }),
    unfinished: count.describe("The rebuilds, purges and erasures that are not finished."),
    retracted: count,
    lag_seconds: z.number(),
    oldest_held_seconds: z.number().nullable(),
    oldest_pending_batch_seconds: z.number().nullable(),
    drift: listOf(
      z.object({ source: text, table: text, kind: text, column: maybeText, since: time, detail: text, fix: text }),
    ).describe("The first 100 reports of schema drift."),
    columns: listOf(
      z.object({ table: text, withheld: listOf(text), unknown: listOf(z.object({ list: text, column: text })) }),
    ),
    registry: z
      .object({
        error: maybeText,
        refused: count,
        overruled: count,
        rows: listOf(z.object({ row: text, outcome: z.enum(["refused", "overruled"]), reason: text })),
      })
      .nullable(),
    flow: listOf(z.object({ at: count, received: count, routed: count })).describe(
      "Running totals, each second for up to five minutes. `at` is in milliseconds since 1970.",
    ),
    carries_out_changes: flag.describe("Whether this server carries changes out itself when no pipeline runs."),
  }),
);

export const Upstream = named(
  "Upstream",
  z.object({
    source: text,
    held_log_bytes: z.number().nullable().describe("The log that the database keeps for the source's slot."),
    error: maybeText.describe("Why the database could not be asked."),
    tables: listOf(
      z.object({
        table: text,
        state: z.enum(TABLE_STATES),
        problem: maybeText,
        rows: z.number().nullable(),
        estimated_rows: z.number().nullable(),
      }),
    ),
  }),
);

export const Tenant = named(
  "Tenant",
  z.object({
    tenant_id: text,
    company_id: maybeText.describe("Null until a mapping names the tenant."),
    condition: z.enum(TENANT_CONDITIONS),
    error: maybeText.describe("Why it is blocked."),
    warehouse: maybeText,
    tenant_database: maybeText,
    active: flag,
    paused: flag,
    pending_batches: count,
    lag_seconds: z.number().describe("The age of its oldest waiting batch, or 0."),
    loaded_at: time,
    failed_rows: count,
    unwritten_bytes: count,
    lake_error: maybeText,
  }),
);

export const TenantDetail = named(
  "TenantDetail",
  Tenant.extend({ unfinished: listOf(z.object({ kind: text, store_guid: maybeText })) }),
);

export const Batch = named(
  "Batch",
  z.object({
    batch: text,
    state: z.enum(["loaded", "pending", "failing", "failed_row"]),
    created_at: time,
    source: text,
    changes: count.optional(),
    source_account_id: text.optional(),
    table: text.optional(),
    key: text.optional(),
    error: text.optional(),
    failed_package: text.optional(),
  }),
);

export const StoreName = z.object({ source: text, source_account_id: text, store_guid: text });

export const Mapping = named(
  "Mapping",
  StoreName.extend({
    company_id: maybeText,
    tenant_id: maybeText,
    status: z.enum(["active", "inactive", "ignored", "erased"]),
    current: flag.describe("False once a later revision has replaced it."),
    revision: count,
    updated_at: time,
  }),
);

export const REASONS = [...QUARANTINE_REASONS, "missing_parent"] as const;

export const Cause = named(
  "Cause",
  z.object({
    cause: text.describe("Its id. The same events may get another when mappings change."),
    source: text,
    reason: z.enum([...REASONS, "unsettled"]),
    source_account_id: maybeText,
    store_guid: maybeText,
    table: maybeText,
    detail: text,
    events: count.describe("Parked descendants included."),
    since: time,
    fix: text,
    lacks_mapping: flag.describe("Whether mapping its store mends it."),
  }),
);

export const HeldEvent = named(
  "HeldEvent",
  z.object({
    id: text,
    reason: z.enum(REASONS),
    detail: text,
    waiting_for: z.object({ table: text, key: text }).optional(),
    source: text,
    source_account_id: maybeText,
    store_guid: maybeText,
    table: maybeText,
    key: maybeText,
    received_at: time,
  }),
);

export const HeldEventDetail = named(
  "HeldEventDetail",
  HeldEvent.extend({
    position: maybeText.describe("JSON in a string, as a parser may round a long position."),
    transport: z.record(text, z.union([text, z.number(), z.null()])),
    body: text.describe("The message, untouched."),
    root_cause: Cause.nullable(),
  }),
);

export const ChainLink = named(
  "ChainLink",
  z.object({
    table: text,
    key: text,
    outcome: z.enum(["routed", "parked", "quarantined", "deleted", "discarded", "ignored", "unmapped", "not_received"]),
    own_store: maybeText,
    filtered: flag,
    earlier_life: flag.describe("Whether it is a deleted row whose key another has now."),
  }),
);

const placement = {
  mapping_revision: count.nullable(),
  company_id: maybeText,
  tenant_id: maybeText,
  tenant_database: maybeText,
  loaded: flag.nullable().describe("Null if too many batches wait to tell."),
  load_error: maybeText,
};

export const Owner = named(
  "Owner",
  z.object({
    store_guid: text,
    shared: flag,
    claims: z.object({ open: count, suspended: count }).nullable(),
    through: listOf(ChainLink.extend({ relation: z.enum(["claim", "parent"]) })),
    mapping: z.enum(["active", "inactive", "ignored", "missing", "ambiguous"]),
    version: z.enum(["newest", "earlier", "none"]),
    ...placement,
  }),
);

export const Explanation = named(
  "Explanation",
  ChainLink.extend({
    summary: text,
    source: text,
    source_account_id: maybeText,
    parents: listOf(ChainLink),
    rule: z.enum(["store", "claimed", "shared"]).nullable(),
    store_guid: maybeText,
    ...placement,
    owners: listOf(Owner).describe("The first 20."),
    more_owners: count,
    tenant_count: count,
    no_owner: z.object({ reason: text, table: text, key: text, idle_claim: ChainLink.nullable() }).nullable(),
    unplaced: z.object({ reason: text, detail: text, fix: text }).nullable(),
    root_cause: Cause.nullable(),
    held_events: listOf(HeldEvent).describe("The first 20."),
  }),
);

export const DatabaseName = z.object({ warehouse: text, tenant_database: text });

export const ErasurePlan = named(
  "ErasurePlan",
  z.object({
    tenant: text,
    company: text,
    stores: listOf(text),
    warehouse: maybeText,
    database: maybeText,
    former_databases: listOf(DatabaseName),
    images: count,
    shared_rows: count.describe("They leave the tenant, and stay in the state."),
    held_events: count,
    lake_objects: count,
    undecided: listOf(z.object({ source: text, cause: text, reason: text, table: maybeText, events: count })).describe(
      "Held events that stay, as nothing tells yet whose they are.",
    ),
    kept_history: listOf(z.object({ tenant_id: text, store: text, command: text })),
  }),
);

export const Erasure = named(
  "Erasure",
  z.object({
    stage: z.enum(["not_started", "under_way", "done"]),
    error: maybeText.optional().describe("What holds up one that is under way."),
    receipt: z
      .object({
        id: count,
        at: text,
        actor: text,
        plan: ErasurePlan,
        not_erased: listOf(DatabaseName.extend({ reason: text })).describe("It is complete only if this is empty."),
      })
      .optional(),
  }),
);
