import { existsSync } from "node:fs";
import { UsageError } from "../base/errors.js";
import type { Config } from "../config/config.js";
import type { Message, Transport } from "../model/message.js";
import { type Control, requireSource } from "../operations/control.js";
import { listHeld } from "../operations/held.js";
import { type HeldGroup, readStatus, type TenantStatus } from "../operations/status.js";
import { TenantRowsOpener } from "../operations/tenant-rows.js";
import { Router, WINDOW_LIMITS } from "../router/router.js";
import { applySetup } from "../router/setup.js";
import type { Counts } from "../rows/catalog.js";
import type { Chunk, Source } from "../source/source.js";
import { openScratchState } from "../state/open.js";
import { readMappings } from "../state/registries.js";
import { readSource, takeSource } from "../state/sources.js";
import { within } from "./deadline.js";
import { fillRegistries, type Imports } from "./scratch.js";
import { openFiles } from "./source.js";

/** The scratch state is in memory, and holds each row's image. */
const MAX_CHARACTERS = 256 * 1024 * 1024;

export interface SampleOptions extends Imports {
  /** A file of events, or a folder of them. */
  readonly events: string;
  /** Needed only if there are several. */
  readonly source?: string;
  /** Stands in for the message attribute that a source reads its account from. */
  readonly account?: string;
  readonly limit: number;
  /** For reading the state, in seconds. */
  readonly timeout: number;
}

interface SampleTenant extends Pick<TenantStatus, "tenant_id" | "company_id" | "blocked_reason"> {
  /** The live rows that each table would have. */
  readonly rows: Readonly<Record<string, number>>;
}

/** A cause's id, and a command that takes it, would name another cause in the real state, so neither is given. */
interface SampleCause extends Omit<HeldGroup, "cause" | "source" | "since" | "fix"> {
  readonly first: Transport | null;
}

export interface SampleReport {
  readonly source: string;
  readonly active_mappings: number;
  /** The sample is routed on its own, so a row whose parent only the real state knows shows as parked. */
  readonly state_rows_considered: false;
  /** Whether events were left unread. */
  readonly truncated: boolean;
  readonly events: Counts;
  readonly tenants: readonly SampleTenant[];
  readonly held: readonly SampleCause[];
  readonly warnings: readonly string[];
}

/** Routes a sample with the real router, on a state in memory and a lake that keeps nothing. */
export async function routeSample(config: Config, options: SampleOptions): Promise<SampleReport> {
  const source = chooseSource(config, options);
  const attributes = attributesFor(config, source, options);
  if (!existsSync(options.events)) {
    throw new UsageError(`${options.events}: there is no such file or folder. Correct --events.`);
  }
  const warnings = new Set<string>();
  const sample = new Sample(await openFiles(source, options.events, null, warnings), options.limit, attributes);
  const state = await openScratchState();
  const control = { config, state, actor: "check" };
  try {
    await within(options.timeout, "state", fillRegistries(config, state, options));
    await route(control, source, sample);
    const status = await readStatus(control);
    const tenants: SampleTenant[] = [];
    const opener = new TenantRowsOpener(state);
    for (const { tenant_id, company_id, blocked_reason, pending_batches } of status.tenants) {
      if (pending_batches === 0) continue;
      tenants.push({ tenant_id, company_id, blocked_reason, rows: await countRows(opener, config, tenant_id) });
    }
    const mappings = (await readMappings(state)).filter((one) => one.source === source && one.status === "active");
    return {
      source,
      active_mappings: mappings.length,
      state_rows_considered: false,
      truncated: sample.truncated,
      events: status.events,
      tenants,
      held: await Promise.all(status.held.map((group) => causeOf(control, group))),
      warnings: [...warnings],
    };
  } finally {
    await Promise.all([sample.close(), state.close()]);
  }
}

function chooseSource(config: Config, { source }: SampleOptions): string {
  const names = [...config.sources.keys()];
  const name = source ?? (names.length === 1 ? names[0] : undefined);
  if (name === undefined) throw new UsageError(`Say whose events these are with --source: ${names.join(", ")}.`);
  requireSource(config, name);
  return name;
}

type Attributes = (own: Message["attributes"]) => Message["attributes"];

function attributesFor(config: Config, source: string, { account }: SampleOptions): Attributes {
  const rule = config.sources.get(source)?.account;
  if (rule === undefined || !("attribute" in rule)) {
    if (account === undefined) return (own) => own;
    throw new UsageError(`Source ${source} does not read its account from an attribute. Leave out --account.`);
  }
  if (account !== undefined) return (own) => ({ ...own, [rule.attribute]: account });
  // Only a dump with headers has attributes. If the first message has none, the file is taken to be no such dump.
  let dump = false;
  return (own) => {
    dump ||= own !== undefined;
    if (dump) return own;
    throw new UsageError(
      `Source ${source} reads its account from an attribute, which this file lacks. Pass --account.`,
    );
  };
}

async function route({ config, state, actor: owner }: Control, name: string, sample: Source): Promise<void> {
  await applySetup(state, config);
  await takeSource(state, name, owner);
  const record = await readSource(state, name);
  if (record === undefined) throw new TypeError(`source ${name} was not set up`);
  const limits = { ...WINDOW_LIMITS, events: config.window.events, intervalMs: Number.POSITIVE_INFINITY };
  const { signal } = new AbortController();
  const options = { state, limits, owner, once: true, signal, now: Date.now };
  const router = await Router.open(options, record, sample);
  for (let idle = false; !idle; ) idle = await router.routeWindow();
}

/** The first events of a source. */
class Sample implements Source {
  truncated = false;
  #characters = 0;

  constructor(
    private readonly files: Source,
    private left: number,
    private readonly attributes: Attributes,
  ) {}

  async read(): Promise<Chunk> {
    if (this.truncated) return { messages: [], drained: true, cursorAfter: () => null };
    const chunk = await this.files.read(0);
    const taken = chunk.messages.slice(0, this.#characters < MAX_CHARACTERS ? this.left : 0);
    this.truncated = taken.length < chunk.messages.length;
    this.left -= taken.length;
    for (const { body } of taken) this.#characters += body.length;
    const messages = taken.map((message) => ({ ...message, attributes: this.attributes(message.attributes) }));
    return { messages, drained: chunk.drained || this.truncated, cursorAfter: () => null };
  }

  async committed(): Promise<void> {}

  close(): Promise<void> {
    return this.files.close();
  }
}

async function countRows(opener: TenantRowsOpener, config: Config, tenantId: string): Promise<Record<string, number>> {
  const rows = await opener.open(tenantId);
  const counts: [string, number][] = [];
  for (const table of config.tables.keys()) {
    let count = 0;
    for await (const page of rows.pages(table)) count += page.length;
    if (count > 0) counts.push([table, count]);
  }
  return Object.fromEntries(counts);
}

async function causeOf(control: Control, group: HeldGroup): Promise<SampleCause> {
  const { cause, reason, source_account_id, store_guid, table, detail, events } = group;
  let first: Transport | null = null;
  for await (const { transport } of listHeld(control, { cause }, { limit: 1 })) first = transport;
  return { reason, source_account_id, store_guid, table, detail, events, first };
}
