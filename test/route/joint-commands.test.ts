import { describe, expect, test } from "vitest";
import { Destinations } from "../../src/delivery/destinations.js";
import { planErasure, readErasure, startErasure } from "../../src/operations/erase.js";
import { moveStore } from "../../src/operations/stores.js";
import { sweepTable } from "../../src/operations/sweep.js";
import { rebuildTenant } from "../../src/operations/tenants.js";
import { verifyTenant } from "../../src/operations/verify.js";
import { create, lsn, read, remove, truncate, update } from "../support/events.js";
import { workspace } from "../support/workspace.js";
import { JOINT_TABLES, jointRows, member } from "./joint.js";
import { scenario, startScenario } from "./scenario.js";

const joint = (name: string, body) =>
  scenario(
    name,
    async (p) => {
      await p.play(...jointRows());
      await body(p);
    },
    { tables: JOINT_TABLES },
  );

const LOADED = {
  "u-north": "t1",
  "a-north": "t1",
  "u-north-north2": "t1",
  "a-north-north2": "t1",
  "u-north-south": "t1 t2",
  "a-north-south": "t1 t2",
  "m-north-1": "t1",
  "m-north-2": "t1",
  "m-north-3": "t1",
  "m-north2": "t1",
  "m-south": "t2",
  nz: "t1 t2",
  nelson: "t1 t2",
  "n-open": "t1",
};
const without = (...keys: string[]) =>
  Object.fromEntries(Object.entries(LOADED).filter(([key]) => !keys.includes(key)));
const owners = (p) =>
  Object.fromEntries(Object.entries(p.owners()).map(([key, tenants]) => [key, tenants.split(" ").sort().join(" ")]));

const verify = (p, tenant: string) =>
  verifyTenant(p.control, new Destinations(p.lake, new Map([["default", async () => p.warehouse]])), tenant);

async function expectOwners(p, expected: Record<string, string>, tenants = ["t1", "t2"]) {
  expect(owners(p)).toEqual(expected);
  for (const tenant of tenants) {
    const rows = Object.values(expected).filter((all) => all.includes(tenant)).length;
    expect(await verify(p, tenant)).toMatchObject({ rows, in_flight: 0, differences: [], error: null });
  }
}

const switchOff = (p, store: string, tenant: string) => p.map(["acme", store, "co", tenant, false]);

async function move(p, store: string, tenant: string, history: "keep" | "purge") {
  await moveStore(p.control, { source: "kds", store, tenant, history });
  await p.play();
}

/** The keys of which a tenant's raw objects have any line. */
const inLake = (p, tenant: string) =>
  [...Object.keys(LOADED), "u-nobody", "n-secret", "r-secret"].filter((key) =>
    p.rawChanges(tenant).some((line) => JSON.stringify(line.key).includes(`"${key}"`)),
  );

async function stateText(p) {
  const tables = await p.state.all("select name from sqlite_master where type = 'table'");
  const values = [];
  for (const { name } of tables) values.push(...(await p.state.all(`select * from ${name}`)).flatMap(Object.values));
  return values
    .map((value) => (value instanceof Uint8Array ? Buffer.from(value).toString() : String(value)))
    .join("\n");
}

async function erase(p, tenant: string) {
  const plan = await planErasure(p.control, p.lake, tenant);
  await startErasure(p.control, plan);
  await p.play();
  expect(await readErasure(p.control, tenant)).toMatchObject({ stage: "done", receipt: { plan, not_erased: [] } });
  return plan;
}

describe("verify", () => {
  joint("counts a row once, however many of the tenant's stores own it", (p) => expectOwners(p, LOADED));

  joint("finds a claimed or shared row that is missing", async (p) => {
    for (const table of ["users", "cities"]) p.warehouse.databases.get("t2").tables.get(table).clear();
    expect((await verify(p, "t2")).differences.map(({ kind, key }) => `${kind} ${key}`).sort()).toEqual([
      "missing nelson",
      "missing u-north-south",
    ]);
  });

  joint("leaves out the rows whose new values an inactive mapping withholds", async (p) => {
    await switchOff(p, "south", "t2");
    await p.play(
      update("users", { id: "u-north-south", name: "newer" }),
      update("countries", { id: "nz", name: "newer" }),
      create("countries", { id: "fj" }),
    );
    expect(p.lakeText("t2")).not.toContain("newer");
    expect(await verify(p, "t2")).toMatchObject({ rows: 5, differences: [], error: null });
    await p.map(["acme", "south", "co", "t2"]);
    await p.play();
    await expectOwners(p, { ...LOADED, fj: "t1 t2" });
  });
});

describe("rebuild", () => {
  joint("sends each row once, and none that is filtered or unclaimed", async (p) => {
    const before = p.rawChanges("t1").length;
    await rebuildTenant(p.control, "t1");
    await p.play();
    await expectOwners(p, LOADED);
    expect(p.rawChanges("t1").length - before).toBe(13);
  });

  joint("restores what a tenant has by an inactive mapping", async (p) => {
    await switchOff(p, "north", "t1");
    await p.play();
    await rebuildTenant(p.control, "t1");
    await p.play();
    await expectOwners(p, LOADED);
  });

  // A known fault: `resendCopy` asks for an active mapping before it repeats a shared row.
  test("restores the shared rows of a tenant whose mappings are all inactive", async () => {
    const p = await startScenario({ tables: JOINT_TABLES });
    await p.play(...jointRows());
    await switchOff(p, "south", "t2");
    await rebuildTenant(p.control, "t2");
    await p.play();
    await expectOwners(p, LOADED);
  });

  joint("gives no withheld value, and catches up with the mapping", async (p) => {
    await switchOff(p, "south", "t2");
    await p.play(
      update("users", { id: "u-north-south", name: "newer" }),
      update("countries", { id: "nz", name: "newer" }),
    );
    await rebuildTenant(p.control, "t2");
    await p.play();
    expect(p.lakeText("t2")).not.toContain("newer");
    await p.map(["acme", "south", "co", "t2"]);
    await p.play();
    await expectOwners(p, LOADED);
  });
});

describe("mappings move", () => {
  const NORTH_MOVED = {
    ...LOADED,
    ...Object.fromEntries(
      ["u-north", "a-north", "u-north-south", "a-north-south", "m-north-1", "m-north-2", "m-north-3", "n-open"].map(
        (key) => [key, "t2"],
      ),
    ),
    "u-north-north2": "t1 t2",
    "a-north-north2": "t1 t2",
  };

  joint("takes claimed and filtered rows along, and may keep their history", async (p) => {
    const before = inLake(p, "t1");
    await move(p, "north", "t2", "keep");
    await expectOwners(p, NORTH_MOVED);
    expect(inLake(p, "t1")).toEqual(before);
    await p.play(update("notes", { id: "n-secret", store: "north", private: false }));
    await expectOwners(p, { ...NORTH_MOVED, "n-secret": "t2", "r-secret": "t2" });
  });

  const BY_NORTH2 = ["u-north-north2", "a-north-north2", "m-north2", "nz", "nelson"];

  joint("purges only what came by that store alone", async (p) => {
    await move(p, "north", "t2", "purge");
    await expectOwners(p, NORTH_MOVED);
    expect(inLake(p, "t1")).toEqual(BY_NORTH2);
    expect(p.lakeText("t1")).toContain("name of u-north-north2");
  });

  joint(
    "leaves the tenant what its inactive store claims, and its lake has that once the store is active",
    async (p) => {
      await switchOff(p, "north2", "t1");
      await move(p, "north", "t2", "purge");
      expect(owners(p)).toEqual(NORTH_MOVED);
      await p.map(["acme", "north2", "co", "t1"]);
      await p.play();
      await expectOwners(p, NORTH_MOVED);
      expect(inLake(p, "t1")).toEqual(BY_NORTH2);
    },
  );

  // A known fault: `endLoss` asks for a line by the other store, and `sendToTenant` gives none while that is inactive.
  test("leaves the lake a line of what the tenant's inactive store claims", async () => {
    const p = await startScenario({ tables: JOINT_TABLES });
    await p.play(...jointRows());
    await switchOff(p, "north2", "t1");
    await move(p, "north", "t2", "purge");
    expect(inLake(p, "t1")).toEqual(BY_NORTH2);
  });

  joint("purges the shared rows with the tenant's last store", async (p) => {
    await move(p, "south", "t1", "purge");
    await expectOwners(p, Object.fromEntries(Object.keys(LOADED).map((key) => [key, "t1"])));
    expect(inLake(p, "t2")).toEqual([]);
  });

  joint("leaves nothing once each store has been purged in turn", async (p) => {
    for (const store of ["north", "north2"]) await move(p, store, "t2", "purge");
    await expectOwners(p, Object.fromEntries(Object.keys(LOADED).map((key) => [key, "t2"])));
    expect(inLake(p, "t1")).toEqual([]);
  });
});

describe("tenants erase", () => {
  const LEFT = Object.fromEntries(
    ["u-north-south", "a-north-south", "m-south", "nz", "nelson"].map((key) => [key, "t2"]),
  );

  for (const mapping of ["active", "inactive"]) {
    joint(
      `drops filtered rows, and keeps and counts claimed and shared ones, with an ${mapping} mapping`,
      async (p) => {
        if (mapping === "inactive") await switchOff(p, "north", "t1");
        await p.play();
        expect(await stateText(p)).toContain("secret reply");
        expect(await erase(p, "t1")).toMatchObject({ images: 7, shared_rows: 8 });
        await expectOwners(p, LEFT, ["t2"]);
        expect(p.lakeText("t1")).toBe("");
        expect((await stateText(p)).match(/.{0,40}(secret|m-north|n-open).{0,40}/g)).toBeNull();

        await p.play(create("members", member("m-later", "south", "u-north")));
        await expectOwners(p, { ...LEFT, "m-later": "t2", "u-north": "t2", "a-north": "t2" }, ["t2"]);
      },
    );
  }

  joint("leaves no key of an earlier life, a deleted claim or a later filtered row", async (p) => {
    await p.play(
      remove("members", { id: "m-north-1" }),
      remove("notes", { id: "n-secret" }),
      create("notes", { id: "n-secret", store: "north", private: true }),
    );
    await erase(p, "t1");
    await p.play(
      create("notes", { id: "n-secret-2", store: "north", private: true }),
      create("replies", { id: "r-secret-2", note: "n-secret-2" }),
      create("members", member("m-north-4", "north", "u-secret-unseen")),
    );
    expect((await stateText(p)).match(/.{0,40}(secret|m-north).{0,40}/g)).toBeNull();
  });
});

describe("sweep", () => {
  async function sweep(p, table: string, kept: object) {
    await p.play(read(table, kept, { ...lsn(9e6, 9e6), ts_ms: 1_800_000_900_000, snapshot: "last" }));
    const { rows } = await sweepTable(p.control, "kds", table, { remove: true });
    await p.play();
    return rows.map(({ key }) => key).sort();
  }

  joint("removes claimed and unclaimed rows, also from a tenant whose mapping is inactive", async (p) => {
    await switchOff(p, "south", "t2");
    expect(await sweep(p, "users", { id: "u-north" })).toEqual(["u-nobody", "u-north-north2", "u-north-south"]);
    await expectOwners(p, without("u-north-north2", "u-north-south"));
  });

  joint("ends the claims of the rows that it removes", async (p) => {
    expect(await sweep(p, "members", member("m-north2", "north2", "u-north-north2"))).toHaveLength(4);
    await expectOwners(p, {
      "m-north2": "t1",
      "n-open": "t1",
      "u-north-north2": "t1",
      "a-north-north2": "t1",
      nz: "t1 t2",
      nelson: "t1 t2",
    });
  });

  joint("removes shared rows", async (p) => {
    expect(await sweep(p, "countries", { id: "fj" })).toEqual(["nz"]);
    await expectOwners(p, { ...without("nz"), fj: "t1 t2" });
  });

  joint("removes filtered rows", async (p) => {
    expect(await sweep(p, "notes", { id: "n-open", store: "north", private: false })).toEqual(["n-secret"]);
    expect(await stateText(p)).not.toContain("secret text");
    await expectOwners(p, LOADED);
  });
});

describe("a truncate", () => {
  joint("of the claiming table takes the claimed rows away, until they are claimed again", async (p) => {
    await switchOff(p, "south", "t2");
    await p.play(truncate("members"), create("members", member("m-new", "north2", "u-north")));
    await expectOwners(p, {
      "m-new": "t1",
      "u-north": "t1",
      "a-north": "t1",
      nz: "t1 t2",
      nelson: "t1 t2",
      "n-open": "t1",
    });
  });

  joint("of a claimed table ends its rows' lives, so that older claims bring no new row", async (p) => {
    await p.play(truncate("users"), truncate("avatars"), create("users", { id: "u-north", name: "another" }));
    await expectOwners(p, without(...Object.keys(LOADED).filter((key) => /^[ua]-/.test(key))));
  });

  joint("reaches shared and filtered rows, and a tenant whose mapping is inactive", async (p) => {
    await switchOff(p, "south", "t2");
    await p.play(...["countries", "cities", "notes", "replies"].map((table) => truncate(table)));
    await expectOwners(p, without("nz", "nelson", "n-open"));
    expect(await stateText(p)).not.toMatch(/secret (text|reply)/);
  });
});

test("check --events counts the rows that each tenant would get", async () => {
  const space = workspace({ tables: JOINT_TABLES });
  space.append(jointRows());
  const lines = ["north,t1,true", "north2,t1,true", "south,t2,true", "west,t3,false"].map(
    (line) => `kds,acme,co,${line}\n`,
  );
  space.write("mappings.csv", `source,source_account_id,company_id,store_guid,tenant_id,active\n${lines.join("")}`);
  const { stdout } = await space.cli("check", "--events", "events", "--mappings", "mappings.csv", "--json");
  const report = JSON.parse(stdout);
  const { tenants } = report.sample ?? report;
  expect(Object.fromEntries(tenants.map(({ tenant_id, rows }) => [tenant_id, rows]))).toEqual({
    t1: { members: 4, users: 3, avatars: 3, countries: 1, cities: 1, notes: 1 },
    t2: { members: 1, users: 1, avatars: 1, countries: 1, cities: 1 },
  });
});

joint(
  "a shared row that a retraction takes from a switched-off tenant is still sent in another's rebuild",
  async (p) => {
    const city = (name: string) => create("cities", { id: "otago", country: "nz", file: null, name });
    const [first, late, second] = [city("first"), truncate("cities"), city("second")];
    await p.play(first, second);
    await p.map(["acme", "south", "co", "t2", false]);
    await p.play(late);
    await rebuildTenant(p.control, "t1");
    await p.play();
    expect(p.column("t1", "cities", "name")).toEqual(["second"]);
  },
);

test("a tenant that is rebuilt with no store, and gets one before it has lost the shared rows, is sent them again", async () => {
  for (let windows = 1; windows < 12; windows++) {
    const p = await startScenario({ tables: JOINT_TABLES });
    await p.play(create("countries", { id: "nz" }), create("countries", { id: "fj" }));
    p.goStepwise();
    p.limits = { ...p.limits, bytes: 1 };
    await moveStore(p.control, { source: "kds", account: "acme", store: "south", tenant: "t1", history: "keep" });
    await rebuildTenant(p.control, "t2");
    for (let done = 0; done < windows; done++) await p.routeWindow();
    await p.map(["acme", "west", "co", "t2"]);
    await p.play();
    expect(p.keys("t2", "countries"), `after ${windows} windows`).toEqual(["fj", "nz"]);
  }
});
