import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startPostgres } from "../../servers/postgres.js";
import { initialised } from "./support.js";

let server: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  server = await startPostgres();
  await server.query("create user reader password 'xyzzy'");
});
afterAll(() => server.stop());

const DESK = `
  create table accounts (id int primary key);
  create table tickets (id int primary key, account_id int not null references accounts);
  create table contacts (id int primary key, account_id int not null references accounts);`;
const DECIDED = ["accounts", "contacts", "tickets"];
const TAGGINGS = "create table taggings (id int primary key, taggable_type text not null, taggable_id int not null);";

async function database(sql) {
  const url = await server.createDatabase();
  await server.query(sql, new URL(url).pathname.slice(1));
  return url;
}
const run = async (sql) => initialised(await database(DESK + sql), "account_id");
const parentsOf = (tables, name) =>
  tables
    .get(name)
    .parents.map(({ table, via, when, all_owners }) =>
      [table, via, when?.flat(2), all_owners && "all"].flat().filter(Boolean).join(" "),
    );

test("proposes a parent for each value of a type column, and copies no other value", async () => {
  const { routes, undecided, accepted, everything } = await run(`${TAGGINGS}
    create table channel_emails (id int primary key, account_id int not null);
    insert into taggings values (1, 'Ticket', 1), (2, 'Channel::Email', 1), (3, 'tickets', 1), (4, 'xyzzy', 1),
      (5, '\${tickets}', 1), (6, e'x\\ny: tickets', 1);`);
  expect(routes.taggings).toBeUndefined();
  expect(parentsOf(accepted(), "taggings")).toEqual([
    "channel_emails taggable_id taggable_type Channel::Email",
    "tickets taggable_id taggable_type Ticket tickets",
  ]);
  expect(undecided["public.taggings"]).toMatch(/less 3 for which no parent was found/);
  expect(everything).not.toContain("xyzzy");
});

test("reads only a table's first rows", async () => {
  const { accepted } = await run(`${TAGGINGS}
    insert into taggings select n, case when n <= 10000 then 'Ticket' else 'Contact' end, 1 from generate_series(1, 10001) n;`);
  expect(parentsOf(accepted(), "taggings")).toEqual(["tickets taggable_id taggable_type Ticket"]);
});

test("goes by table names if the rows are forbidden or locked", async () => {
  const url = await database(`${DESK + TAGGINGS} insert into taggings values (1, 'Ticket', 1);`);
  const locker = new pg.Client(url);
  await locker.connect();
  onTestFinished(() => locker.end());
  const forbidden = await initialised(url.replace("postgres:test-password", "reader:xyzzy"), "account_id");
  await locker.query("begin; lock taggings");
  for (const { accepted, undecided } of [forbidden, await initialised(url, "account_id")]) {
    expect(undecided["public.taggings"]).toMatch(/guessed from table names/);
    expect(parentsOf(accepted(), "taggings")).toEqual([
      "accounts taggable_id taggable_type Account",
      "contacts taggable_id taggable_type Contact",
      "tickets taggable_id taggable_type Ticket",
    ]);
  }
});

test("takes a type column whose values name no table for an ordinary one", async () => {
  const { routes, accepted } = await run(`
    create table teams (id text primary key, account_id int not null);
    create type visibility as enum ('public', 'team');
    create table forms (id int primary key, t int not null references tickets, layout_type visibility, layout_id int);
    create table replies (id int primary key, ticket_type text, ticket_id int not null);
    insert into replies values (1, 'urgent', 1);`);
  expect(routes.forms.parent).toEqual({ table: "tickets", via: ["t"] });
  expect(parentsOf(accepted(), "replies")).toEqual(["tickets ticket_id"]);
});

test("takes the only NOT NULL path, but no nullable one, and none that has an undeclared rival", async () => {
  const { routes, accepted } = await run(`
    create table replies (id int primary key, ticket_id int not null references tickets, cc int references contacts);
    create table drafts (id int primary key, ticket_id int references tickets);
    create table files (id int primary key, contact_id int references contacts, ticket_id int references tickets);
    create table likes (id int primary key, contact_id int not null references contacts, ticket_id int not null);
    create table votes (id int primary key, contact_id int not null references contacts, item_type text, item_id int);`);
  expect(Object.keys(routes).sort()).toEqual([...DECIDED, "replies"].sort());
  expect(routes.replies.parent).toEqual({ table: "tickets", via: ["ticket_id"] });
  expect(parentsOf(accepted(), "drafts")).toEqual(["tickets ticket_id"]);
  expect(parentsOf(accepted(), "files")).toEqual(["contacts contact_id", "tickets ticket_id"]);
  expect(parentsOf(accepted({ choice: 1 }), "likes")).toEqual(["tickets ticket_id"]);
});

test("gives settings to the row that requires them, and not to one that they may name", async () => {
  const { routes, accepted } = await run(`
    create table settings (id int primary key, sender int references contacts);
    alter table tickets add settings_id int not null unique references settings;`);
  expect(Object.keys(routes)).toEqual(DECIDED);
  const tables = accepted();
  expect(tables.get("settings")).toMatchObject({ isClaimed: true, parents: [] });
  expect(tables.get("tickets")?.claims).toEqual([{ table: "settings", via: ["settings_id"] }]);
});

test("proposes one claim, through the membership, and all_owners only where there is no other way", async () => {
  const { routes, undecided, accepted } = await run(`
    create table users (id int primary key);
    create table invites (id int primary key, account_id int not null, user_id int not null references users);
    create table members (id int primary key, account_id int not null, added_by int not null references users, user_id int);
    create table avatars (id int primary key, user_id int not null references users);
    create table crops (id int primary key, avatar_id int not null references avatars);
    create table comments (id int primary key, user_id int not null references users, ticket_id int references tickets);`);
  expect(Object.keys(routes).sort()).toEqual([...DECIDED, "invites", "members"].sort());
  expect(undecided["public.users"]).toMatch(/only as trustworthy as its column/);
  expect(undecided["public.avatars"]).toMatch(/Decide public.users first.*several owners/);
  const claims = [...accepted({ only: ["users"] })].flatMap(([name, one]) =>
    one.claims.map(({ via }) => `${name}.${via}`),
  );
  expect(claims).toEqual(["members.user_id"]);
  const tables = accepted();
  expect(["avatars", "crops", "comments"].flatMap((name) => parentsOf(tables, name))).toEqual([
    "users user_id all",
    "avatars avatar_id all",
    "tickets ticket_id",
  ]);
});

test("proposes to share a table with no path, and the rows that have neither a store nor a link", async () => {
  const { tables, optional, accepted } = await run(`
    create table countries (code text primary key);
    create table templates (id int primary key, account_id int, ticket_id int references tickets);
    create table parts (id int primary key, template_id int not null references templates);
    create table merges (id int primary key, account_id int, a int not null references tickets, b int not null references tickets);`);
  expect([...tables].filter(([, { shared }]) => shared)).toEqual([]);
  expect([parentsOf(tables, "templates"), parentsOf(tables, "parts")]).toEqual([[], ["templates template_id"]]);
  expect(optional["public.templates"]).toMatch(/all_owners that leads here in parts/);
  const all = accepted({ everything: true });
  expect(all.get("countries")?.shared).toEqual([]);
  expect(all.get("templates")?.shared).toEqual([
    ["account_id", [null]],
    ["ticket_id", [null]],
  ]);
  expect(all.get("merges")?.shared).toBeUndefined();
  expect(parentsOf(all, "parts")).toEqual(["templates template_id all"]);
});

test.each([
  ["Rails", "account_id", "accounts", "sla_policies", "sla_policy_id", "first_sla_policy_id"],
  ["Prisma", "accountId", "Account", "SlaPolicy", "slaPolicyId", "firstSlaPolicyId"],
])("proposes the links that %s only names", async (_, store, stores, parent, via, prefixed) => {
  const url = await database(`
    create table "${stores}" (id int primary key);
    create table "${parent}" (id int primary key, "${store}" bigint not null);
    create table exact (id int primary key, "${via}" bigint not null);
    create table longer (id int primary key, "${prefixed}" int not null);
    create table external (id int primary key, "${via}" text not null);`);
  const { routes, accepted, undecided } = await initialised(url, store);
  expect(Object.keys(routes)).toEqual([parent]);
  const tables = accepted();
  expect(tables.get(stores)?.store).toBe("id");
  expect(["exact", "longer"].flatMap((name) => parentsOf(tables, name))).toEqual([
    `${parent} ${via}`,
    `${parent} ${prefixed}`,
  ]);
  expect(undecided["public.external"]).toContain(`Check first where ${via} may lead`);
});

test("sets ignore_case for citext and for collations that disregard case", async () => {
  const keyed = (name, type) => `create table ${name} (code ${type} primary key, account_id int not null);
    create table ${name}_uses (id int primary key, code ${type} not null references ${name});`;
  const collated = (name, locale) =>
    `create collation ${name} (provider = icu, locale = '${locale}', deterministic = false);${keyed(name, `text collate ${name}`)}`;
  const { tables, notes } = await run(`create extension citext; ${keyed("emails", "citext")} ${keyed("plain", "text")}
    ${collated("caseless", "und-u-ks-level2")} ${collated("accentless", "und-u-ks-level1-kc-true")} ${collated("normal", "und")}`);
  expect([...tables].filter(([, { ignoreCase }]) => ignoreCase).map(([name]) => name)).toEqual(["caseless", "emails"]);
  expect(notes).toEqual({
    "public.emails": expect.stringMatching(/^ignore_case also disregards trailing spaces[^\n]*$/),
    "public.caseless": expect.stringMatching(/trailing spaces.*\n.*does not fold/),
    "public.accentless": expect.stringMatching(/may match code/),
    "public.normal": expect.stringMatching(/may match code/),
  });
});

test("leaves out a key that deletes do not carry, with statements that mend it", async () => {
  const url = await database(`${DESK}
    create table "odd ""näme""" (id int primary key, account_id int not null, code int not null);
    create unique index by_code on "odd ""näme""" (code) include (id);
    alter table "odd ""näme""" replica identity using index by_code;
    create table parted (id int primary key, account_id int not null) partition by hash (id);
    create table parted_0 partition of parted for values with (modulus 1, remainder 0);
    alter table parted_0 replica identity nothing;
    create table joins (a int not null, account_id int not null, unique (a, account_id));`);
  const before = await initialised(url, "account_id");
  expect(Object.keys(before.routes)).toEqual(DECIDED);
  expect(before.accepted({ only: ["joins"] }).get("joins")?.key).toEqual(["a", "account_id"]);
  const statements = Object.values(before.undecided).flatMap((message) => message.match(/ALTER TABLE .*?;/g));
  expect(statements).toHaveLength(3);
  await server.query(statements.join(""), new URL(url).pathname.slice(1));
  expect((await initialised(url, "account_id")).undecided).toEqual({
    "public.joins": "It has no primary key, but [a, account_id] is unique and never null.",
  });
});

test.each([1, 2, 3, 4, 5, 6, 7, 8])("every proposal for tangled schema %i can be accepted", async (seed) => {
  let state = seed;
  const below = (limit) => {
    state = (state * 48271) % 2147483647;
    return (state >> 4) % limit;
  };
  const names = Array.from({ length: 25 }, (_, at) => `t${String.fromCharCode(97 + at)}x`);
  const required = () => (below(2) ? " not null" : "");
  const links = names.flatMap((name) => [
    below(5) === 0 ? `alter table ${name} add account_id int${required()};` : "",
    below(8) === 0 ? `alter table ${name} add item_type text, add item_id int${required()};` : "",
    ...Array.from({ length: below(4) }, (_, at) => {
      const target = names[below(names.length)];
      return `alter table ${name} add c${at}_${target}_id int${required()}${below(3) ? ` references ${target}` : ""};`;
    }),
  ]);
  const { tables, accepted } = await run(
    [...names.map((name) => `create table ${name} (id int primary key);`), ...links].join(""),
  );
  expect([...tables.values()].filter(({ shared, isClaimed }) => shared || isClaimed)).toEqual([]);
  for (const choice of [0, 1, 2]) {
    for (const everything of [false, true])
      expect(accepted({ choice, everything }).size).toBe(names.length + DECIDED.length);
  }
});
