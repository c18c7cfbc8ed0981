import { expect, test } from "vitest";
import { explainRow } from "../../src/operations/explain.js";
import { saveChanges } from "../../src/router/setup.js";
import { readChanges } from "../../src/router/setup-changes.js";
import { interruptRouters } from "../../src/state/meta.js";
import { binlog, create, item, order, remove, update } from "../support/events.js";
import { JOINT_TABLES, jointRows, member } from "./joint.js";
import { scenario, startScenario } from "./scenario.js";

const JOINT = { tables: JOINT_TABLES };
const explain = async (p, table: string, key: string, more = {}) =>
  (await explainRow(p.control, p.lake, { table, key: [key], ...more }))[0];
const paths = ({ owners }) =>
  owners.map(({ through, store_guid, tenant_id }) =>
    [...through.map(({ relation, key }) => `${relation} ${key}`), store_guid, tenant_id].join(" > "),
  );

scenario(
  "gives one path to each owner, through claims of claims and their parents",
  async (p) => {
    await p.play(
      ...jointRows(),
      create("teams", { id: "team", store: "north2" }),
      create("members", member("m-team", null, "u-north-south", "team")),
      create("members", member("m-south-again", "south", "u-north-south")),
      create("files", { id: "f1" }),
      update("avatars", { id: "a-north-south", user: "u-north-south", file: "f1" }),
    );
    const avatar = await explain(p, "avatars", "a-north-south");
    expect(avatar).toMatchObject({
      outcome: "routed",
      rule: "claimed",
      tenant_id: null,
      tenant_count: 2,
      loaded: true,
    });
    expect(avatar.owners.map(({ claims }) => claims.open)).toEqual([1, 1, 2]);
    const ends = [
      "claim m-north-3 > north > t1",
      "claim m-team > parent team > north2 > t1",
      "claim m-south > south > t2",
    ];
    expect(paths(avatar)).toEqual(ends);
    expect(paths(await explain(p, "files", "f1"))).toEqual(
      ends.map((end) => `claim a-north-south > parent u-north-south > ${end}`),
    );

    await p.play(remove("members", { id: "m-south" }));
    expect(paths(await explain(p, "users", "u-north-south", { tenant: "t2" }))).toEqual([
      "claim m-south-again > south > t2",
    ]);
    await expect(explain(p, "users", "u-north", { tenant: "t9" })).rejects.toThrow('No store is mapped to "t9"');
  },
  JOINT,
);

scenario(
  "gives a shared row, and what it claims, the account's tenants",
  async (p) => {
    await p.play(
      ...jointRows(),
      create("files", { id: "map" }),
      update("cities", { id: "nelson", country: "nz", file: "map" }),
    );
    const city = await explain(p, "cities", "nelson");
    expect(city).toMatchObject({
      rule: "shared",
      parents: [{ key: "nz" }],
      owners: [{ shared: true }, { shared: true }],
    });
    expect(paths(city)).toEqual(["north > t1", "south > t2"]);
    expect(paths(await explain(p, "files", "map"))).toEqual(
      paths(city).map((end) => `claim nelson > parent nz > ${end}`),
    );
    await p.play(remove("cities", { id: "nelson" }));
    expect((await explain(p, "cities", "nelson")).summary).toBe(
      "This row was deleted from its tenants. That is loaded.",
    );
  },
  JOINT,
);

scenario(
  "shows a suspended claim, and the tenant that lacks the newest values or has not loaded them",
  async (p) => {
    await p.play(...jointRows());
    await p.map(["acme", "south", "co", "t2", false]);
    await p.register(["t1"], false);
    await p.play(update("users", { id: "u-north-south", name: "new" }));
    const user = await explain(p, "users", "u-north-south");
    expect(user.owners).toMatchObject([
      { tenant_id: "t1", version: "newest", loaded: false },
      {
        tenant_id: "t2",
        version: "earlier",
        mapping: "inactive",
        claims: { open: 0, suspended: 1 },
        through: [{ key: "m-south" }],
      },
    ]);
    expect(user).toMatchObject({ loaded: false, load_error: expect.stringContaining("blocked") });
    expect(user.summary).toContain("It is not loaded in tenant t1");
  },
  JOINT,
);

scenario(
  "tells an unclaimed row from a filtered one, and names the row that makes it so",
  async (p) => {
    await p.play(...jointRows());
    const nobodys = { outcome: "ignored", owners: [], tenant_count: 0, loaded: false };
    expect(await explain(p, "replies", "r-secret")).toMatchObject({
      ...nobodys,
      no_owner: { reason: "filtered", table: "notes", key: "n-secret" },
    });
    expect(await explain(p, "avatars", "a-nobody")).toMatchObject({
      ...nobodys,
      no_owner: { reason: "unclaimed", key: "u-nobody", idle_claim: null },
    });
    await p.play(create("members", member("m-west", "west", "u-nobody")));
    expect((await explain(p, "users", "u-nobody")).summary).toContain(
      "members m-west points there, but is quarantined",
    );
  },
  JOINT,
);

test("lists twenty owners, and counts the rest", async () => {
  const stores = Array.from({ length: 300 }, (_, at) => `s${1000 + at}`);
  const p = await startScenario({
    ...JOINT,
    mappings: stores.map((store, at) => ["acme", store, "co", at < 299 ? "t1" : "t2"]),
  });
  await p.play(create("users", { id: "u" }), ...stores.map((store) => create("members", member(store, store, "u"))));
  const user = await explain(p, "users", "u");
  expect(user).toMatchObject({ more_owners: 280, tenant_count: 2, loaded: null });
  expect(user.owners.map(({ store_guid }) => store_guid)).toEqual(stores.slice(0, 20));
  expect(paths(await explain(p, "users", "u", { tenant: "t2" }))).toEqual(["claim s1299 > s1299 > t2"]);
});

scenario("shows a parent's earlier life, and a child that came too late for it", async (p) => {
  const [first, early, late] = [
    create("orders", order("o1", "north")),
    create("items", item("early", "o1")),
    create("items", item("late", "o1")),
  ];
  await p.play(first, early, remove("orders", order("o1", "north")), create("orders", order("o1", "south")), late);
  expect(await explain(p, "items", "early")).toMatchObject({
    tenant_id: "t1",
    parents: [{ key: "o1", outcome: "deleted", own_store: "north", earlier_life: true }],
    summary: expect.stringContaining("beneath an earlier orders o1"),
  });
  expect((await explain(p, "items", "late")).summary).toMatch(
    /^This row is parked because the orders row that it named was deleted/,
  );
});

scenario("explains a live row whose parent may be of another spelling", async (p) => {
  const [first, deleted] = [
    create("orders", order("abc", "north"), binlog(100)),
    remove("orders", order("abc", "north"), binlog(200)),
  ];
  await p.play(first, create("items", item("i1", "abc"), binlog(300)), deleted);
  expect(await explain(p, "items", "i1")).toMatchObject({
    held_events: [],
    unplaced: { reason: "other_spelling" },
    summary: expect.stringMatching(/cannot be placed.*ignore_case/),
  });
});

scenario("explains a live row beneath a held one", async (p) => {
  await p.play(create("orders", order("o1", "north")), create("items", item("i1", "o1")));
  await p.play(update("orders", order("o1", "west")));
  expect(await explain(p, "items", "i1")).toMatchObject({
    tenant_id: "t1",
    unplaced: { reason: "missing_parent", detail: "orders o1 is quarantined" },
    summary: expect.stringContaining("It stays in tenant t1"),
  });
});

scenario(
  "explains a live row that a change of rules has left with no place",
  async (p) => {
    await p.play(
      create("teams", { id: "t", store: "north" }),
      create("members", { id: "lost", team: "t", squad: "never" }),
      create("members", { id: "bare", team: "t", squad: null }),
    );
    p.reconfigure({ tables: membersBy("squad") });
    await p.state.transaction(async (sql) => {
      await interruptRouters(sql);
      await saveChanges(sql, await readChanges(sql, p.config, true), false);
    });
    await p.play();
    expect(await explain(p, "members", "lost")).toMatchObject({
      outcome: "ignored",
      unplaced: { reason: "missing_parent" },
      summary: expect.stringContaining("because teams never has not been received. No tenant has it."),
    });
    expect(await explain(p, "members", "bare")).toMatchObject({ owners: [], unplaced: { reason: "missing_store" } });
  },
  { tables: membersBy("team") },
);

function membersBy(via: string) {
  return { teams: JOINT_TABLES.teams, members: { key: "id", parent: { table: "teams", via } } };
}
