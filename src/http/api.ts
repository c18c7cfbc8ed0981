import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { UsageError } from "../base/errors.js";
import { openLake } from "../lake/open.js";
import { ID } from "../model/mapped-tenant.js";
import { type BatchView, listBatches, retryBatches } from "../operations/batches.js";
import type { Control } from "../operations/control.js";
import { explainRow } from "../operations/explain.js";
import { type HeldRecord, listHeld, showHeld } from "../operations/held.js";
import { lacksMapping, mapCause } from "../operations/map-cause.js";
import { listMappingHistory, listMappings } from "../operations/mappings.js";
import { markChange } from "../operations/mark.js";
import { type HeldGroup, readStatus, type Status } from "../operations/status.js";
import { stringifyExact } from "../values/json.js";
import type { Flow, FlowSample } from "./flow.js";
import { Reading } from "./reading.js";
import type { Tasks } from "./tasks.js";

export interface Overview extends Status {
  readonly held: readonly (HeldGroup & { readonly lacks_mapping: boolean })[];
  readonly now: number;
  readonly flow: readonly FlowSample[];
  readonly tables: readonly { readonly name: string; readonly key: readonly string[] }[];
  /** Why the console could not carry out its last change. */
  readonly task_error: string | null;
}

const PAGE = 50;
const MAX_MAPPINGS = 200;

const text = z
  .string()
  .max(2000)
  .refine((value) => !value.includes("\0"), "must not hold a NUL");
const id = z.string().regex(ID, "must be 1 to 63 of A-Z a-z 0-9 _ -");
const named = z.object({ id: text });

function parse<T>(schema: z.ZodType<T>, input: unknown): T {
  const { data, error } = schema.safeParse(input);
  if (error === undefined) return data;
  throw new UsageError(
    error.issues.map(({ path, message }) => `${path.join(".") || "request"}: ${message}.`).join(" "),
  );
}

/** What the console's page calls. Each route validates its input, and hands it to src/control. */
export function addApi(api: FastifyInstance, control: Control, flow: Flow, tasks: Tasks | undefined): void {
  const status = new Reading(() => readStatus(control));
  const tables = [...control.config.tables].map(([name, { key }]) => ({ name, key }));

  api.get("/overview", async (): Promise<Overview> => {
    const read = await status.read();
    const held = read.held.map((group) => ({ ...group, lacks_mapping: lacksMapping(group) }));
    return { ...read, held, now: Date.now(), flow: flow.samples, tables, task_error: tasks?.error ?? null };
  });

  api.get("/causes/:id/events", async ({ params, query }) => {
    const { after } = parse(z.object({ after: text.optional() }), query);
    const events: Omit<HeldRecord, "body" | "position">[] = [];
    const cause = parse(named, params).id;
    for await (const { body, position, ...rest } of listHeld(control, { cause }, { after, limit: PAGE + 1 })) {
      events.push(rest);
    }
    return { events: events.slice(0, PAGE), more: events.length > PAGE };
  });

  api.get("/events/:id", async ({ params }) => {
    const record = await showHeld(control, parse(named, params).id);
    // As text, since the page's JSON.parse would round a long position.
    return { ...record, position: stringifyExact(record.position) };
  });

  api.post("/causes/:id/mapping", async ({ params, body }) => {
    const { dry_run, ...owner } = parse(z.strictObject({ company_id: id, tenant_id: id, dry_run: z.boolean() }), body);
    const result = await mapCause(control, parse(named, params).id, owner, { dryRun: dry_run });
    if (dry_run) return result;
    const warning = await markChange(control);
    tasks?.carryOut();
    return { ...result, warning };
  });

  api.post("/explain", async ({ body }) => {
    const query = parse(z.strictObject({ table: text, key: z.array(text).max(32) }), body);
    const lake = await openLake(control.config.lake);
    const found = await explainRow(control, lake, query).finally(() => lake.close());
    return found.map((row) => ({ ...row, held_events: row.held_events.map(({ position, ...rest }) => rest) }));
  });

  api.get("/mappings", async ({ query }) => {
    const { search, history } = parse(z.object({ search: text.default(""), history: text.optional() }), query);
    const all = history === undefined ? await listMappings(control) : (await listMappingHistory(control)).reverse();
    const wanted = search.toLowerCase();
    const found = all.filter((one) =>
      [one.source, one.source_account_id, one.store_guid, one.company_id, one.tenant_id].some((field) =>
        field?.toLowerCase().includes(wanted),
      ),
    );
    return { mappings: found.slice(0, MAX_MAPPINGS), total: found.length };
  });

  api.get("/tenants/:id/batches", async ({ params }) => {
    const batches: BatchView[] = [];
    for await (const batch of listBatches(control, { tenant: parse(named, params).id })) {
      if (batches.push(batch) > PAGE) break;
    }
    return { batches: batches.slice(0, PAGE), more: batches.length > PAGE };
  });

  api.post("/tenants/:id/retry", async ({ params }) => {
    const retried = await retryBatches(control, parse(named, params).id);
    tasks?.carryOut();
    return retried;
  });
}
