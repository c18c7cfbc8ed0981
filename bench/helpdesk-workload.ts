import { createHmac } from "node:crypto";
import { join } from "node:path";
import { Random } from "../src/example/random.js";
import { addRow, type EventFiles, eventFiles, type Totals } from "./event-files.js";
import { ACCOUNT, type Shape, type Store, storesOf } from "./workload.js";

export const HASH_KEY: string = "0123456789abcdef".repeat(4);

/** The columns that tenants get. The source also has `tickets.spam_score` and `users.password_hash`. */
export const DELIVERED = {
  tickets: ["id", "workspace", "subject", "status"],
  tickets_history: ["_cdc_op", "id", "workspace", "subject", "status"],
  contacts: ["id", "workspace", "email"],
  members: ["id", "workspace", "login"],
  messages: ["id", "ticket_id", "body"],
  notes: ["id", "ticket_id", "private", "body"],
  taggings: ["id", "taggable_type", "taggable_id", "tag"],
  users: ["login", "role"],
  avatars: ["id", "login", "file"],
  priorities: ["code", "hours"],
  templates: ["id", "workspace", "body"],
} as const;

type Table = keyof typeof DELIVERED;
type Values = Readonly<Record<string, string | number | boolean | null>>;

interface Change {
  readonly table: Table;
  readonly before?: Values;
  readonly after?: Values;
  /** The tenants that it reaches. */
  readonly to: readonly string[];
  /** The row as those have it in the end, unless a later change replaces or removes it. */
  readonly kept?: Values;
}

const BODIES: readonly string[] = [
  "It was due at noon.",
  "Could you send a photo of the label?",
  "A refund is on its way.",
];
const TAGS: readonly string[] = ["delivery", "billing", "regular", "urgent"];

function created(table: Table, after: Values, to: readonly string[], kept: Values | false = after): Change {
  return { table, after, to, kept: kept || undefined };
}

/** As docs/columns.md computes it. */
function hashed(tenant: string, value: string): string {
  const hmac = (key: string | Buffer, text: string): Buffer => createHmac("sha256", key).update(text).digest();
  return hmac(hmac(hmac(HASH_KEY, "tenant-cdc"), tenant), value).toString("hex");
}

/** A contact's ticket, from its opening until it is solved. One in twenty is deleted instead, with its messages and note. */
function ticketOf(id: number, { store: workspace, tenant }: Store, random: Random): Change[] {
  const [to, stays, isPrivate] = [[tenant], random.chance(0.95), random.chance(0.5)];
  const contact = { id, workspace, email: `person${id}@example.com` };
  const ticket = (status: string): Values => ({ id, workspace, subject: `Order ${id}`, status, spam_score: id % 100 });
  const note = { id, ticket_id: id, private: Number(isPrivate), body: random.pick(BODIES) };
  const messages = [0, 1, 2].map((nth) => ({ id: 3 * id + nth, ticket_id: id, body: random.pick(BODIES) }));
  const solved = stays ? ticket("solved") : undefined;
  return [
    created("contacts", contact, to, { ...contact, email: hashed(tenant, contact.email) }),
    created("tickets", ticket("open"), to, false),
    ...messages.map((message) => created("messages", message, to, stays && message)),
    created("notes", note, isPrivate ? [] : to, stays && { ...note, private: false }),
    ...["Ticket", "Contact"].map((taggable_type, nth) =>
      created("taggings", { id: 2 * id + nth, taggable_type, taggable_id: id, tag: random.pick(TAGS) }, to),
    ),
    { table: "tickets", before: ticket("open"), after: ticket("pending"), to },
    { table: "tickets", before: ticket("pending"), after: solved, to, kept: solved },
  ];
}

/** Two users who come before the members that claim them, one of whom is in two workspaces, and a template. */
function staffOf(id: number, stores: readonly Store[], everyone: readonly string[], random: Random): Change[] {
  const [home, other] = [random.pick(stores), random.pick(stores)];
  const users = [[home], [home, other]].flatMap((workspaces, nth): Change[] => {
    const to = [...new Set(workspaces.map(({ tenant }) => tenant))];
    const login = `Agent${2 * id + nth}`;
    const user = (role: string): Values => ({ login, role, password_hash: `secret${id}` });
    const members = workspaces.map(({ store, tenant }, place) =>
      created("members", { id: 3 * id + nth + place, workspace: store, login: login.toLowerCase() }, [tenant]),
    );
    return [
      created("users", user("guest"), to, false),
      created("avatars", { id: 2 * id + nth, login, file: `${login}.png` }, to),
      ...members,
      { table: "users", before: user("guest"), after: user("agent"), to, kept: user("agent") },
    ];
  });
  const isBuiltIn = id % 250 === 5;
  const template = { id, workspace: isBuiltIn ? null : home.store, body: random.pick(BODIES) };
  return [...users, created("templates", template, isBuiltIn ? everyone : [home.tenant])];
}

/** In groups of ten: the shared priorities first, and then a group of staff for every four tickets. */
function* changesOf({ events, tenants }: Shape): Generator<Change> {
  const stores = storesOf(tenants);
  const everyone = [...new Set(stores.map(({ tenant }) => tenant))];
  const random = new Random("bench help desk");
  for (let hours = 1; hours <= 10; hours++) yield created("priorities", { code: `p${hours}`, hours }, everyone);
  for (let id = 1; id < events / 10; id++) {
    yield* id % 5 === 0 ? staffOf(id, stores, everyone, random) : ticketOf(id, random.pick(stores), random);
  }
}

/** As Debezium's MySQL connector writes it. */
function lineOf({ table, before, after }: Change, number: number): string {
  const ms = Date.UTC(2025, 0, 1) + 1000 * Math.floor(number / 10_000);
  const times = `"ts_us":${ms}000,"ts_ns":${ms}000000`;
  return (
    `{"before":${JSON.stringify(before ?? null)},"after":${JSON.stringify(after ?? null)},"source":{"version":"3.6.1.Final",` +
    `"connector":"mysql","name":"${ACCOUNT}","ts_ms":${ms},"snapshot":"false","db":"helpdesk","sequence":null,${times},` +
    `"table":"${table}","server_id":1,"gtid":null,"file":"mysql-bin.000001","pos":${200 * number + 4},"row":0,"thread":7,` +
    `"query":null},"transaction":null,"op":"${before ? (after ? "u" : "d") : "c"}","ts_ms":${ms},${times}}`
  );
}

/** Each change counts once for each tenant that it reaches. Its entry in a history, and a cascade, count for nothing. */
export function deliveriesOf(shape: Shape): number {
  let deliveries = 0;
  for (const { to } of changesOf(shape)) deliveries += to.length;
  return deliveries;
}

export function helpdeskWorkload(shape: Shape): EventFiles {
  const add = (totals: Totals, tenant: string, table: Table, row: Values): void =>
    addRow(
      totals,
      tenant,
      table,
      DELIVERED[table].map((column) => row[column] ?? null),
    );
  const modules = [import.meta.filename, join(import.meta.dirname, "workload.ts")];
  return eventFiles(`${shape.events}-${shape.tenants}-helpdesk`, modules, function* (expected) {
    let number = 0;
    for (const change of changesOf(shape)) {
      const { table, before, after, to, kept } = change;
      for (const tenant of to) {
        if (kept !== undefined) add(expected, tenant, table, kept);
        if (table !== "tickets") continue;
        const entry: Values = after ? { _cdc_op: "upsert", ...after } : { _cdc_op: "delete", id: before?.id ?? null };
        add(expected, tenant, "tickets_history", entry);
      }
      yield lineOf(change, number++);
    }
  });
}
