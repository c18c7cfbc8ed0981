import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Directory, rawPath, resolve } from "../../src/index.js";
import { ignoreStore } from "../../src/operations/stores.js";
import { create, family, item, order, remove, update } from "../support/events.js";
import { scenario } from "./scenario.js";

describe("the resolver", () => {
  const identity = { source: "kds", source_account_id: "acme", store_guid: "north" };
  const mapping = { ...identity, company_id: "co", tenant_id: "t1", status: "active", revision: 7 } as const;
  const registration = { tenant_id: "t1", tenant_database: "db_1", warehouse: "default", active: true };
  const parent = { table: "orders", key: "o1", ownStore: "north", parent: null, standing: "known" } as const;
  const child = { table: "items", key: "i1", ownStore: null, parent, standing: "known" } as const;
  const owner = { tenant: { companyId: "co", tenantId: "t1" }, account: "acme", store: "north", revision: 7 };

  test("a valid account and store give company, tenant, database and revision: enough for a batch", () => {
    const directory = new Directory([mapping], [registration]);
    const result = resolve(directory, "kds", "acme", parent);
    expect(result).toEqual({ kind: "resolved", ...owner, database: "db_1", warehouse: "default", path: [] });
    expect(rawPath(result.tenant, "20270102T0")).toBe(
      "raw/company_id=co/tenant_id=t1/date=2027-01-02/20270102T0.jsonl.gz",
    );
    expect(resolve(directory, "kds", "acme", child)).toMatchObject({ kind: "resolved", ...owner, path: [parent] });
  });

  test.each([
    ["unregistered", []],
    ["inactive", [{ ...registration, active: false }]],
  ])("an %s warehouse is an outcome of its own, which carries the tenant", (cause, registrations) => {
    const result = resolve(new Directory([mapping], registrations), "kds", "acme", child);
    expect(result).toEqual({ kind: "unusable_warehouse", cause, ...owner, path: [parent] });
  });

  test("another source's mapping gives no tenant", () => {
    const result = resolve(new Directory([mapping], [registration]), "other", "acme", child);
    expect(result).toMatchObject({ kind: "missing_mapping", reason: "missing_account_mapping" });
    expect(result).not.toHaveProperty("tenant");
  });
});

describe("a mapping that fails", () => {
  scenario("an unknown account and an unknown store are each quarantined under their own reason", async (p) => {
    await p.play(create("orders", order("o1", "north"), { name: "bravo" }), create("orders", order("o2", "west")));
    expect(await p.held()).toMatchObject([
      { reason: "missing_account_mapping", source_account_id: "bravo", store_guid: "north" },
      { reason: "missing_store_mapping", source_account_id: "acme", store_guid: "west" },
    ]);
  });

  scenario("a message that lacks its declared account is missing_account_mapping", async (p) => {
    await p.play(...[undefined, null, ""].map((name) => create("orders", order("o1", "north"), { name })));
    expect(await p.reasons()).toEqual(Array(3).fill("o1 missing_account_mapping"));
  });

  scenario(
    "an ambiguous mapping is quarantined under its own reason, until one of the two is switched off",
    async (p) => {
      await p.map(["bravo", "north", "co2", "t3"], ["delta", "south", "co", "t2"]);
      await p.play(create("orders", order("o1", "north")), create("orders", order("o2", "south")));
      expect(await p.reasons()).toEqual(["o1 ambiguous_mapping"]);
      await p.map(["bravo", "north", "co2", "t3", false]);
      expect(await p.play()).toEqual({ routed: 2 });
      expect(p.owners()).toEqual({ o1: "t1", o2: "t2" });
    },
    { account: null },
  );

  scenario("an inactive mapping counts as missing, and the detail says so", async (p) => {
    await p.map(["acme", "north", "co", "t1", false]);
    await p.play(create("orders", order("o1", "north")));
    expect(await p.held()).toMatchObject([
      { reason: "missing_store_mapping", detail: expect.stringMatching(/inactive/) },
    ]);
    await p.map(["acme", "north", "co", "t1"]);
    expect(await p.play()).toEqual({ routed: 1 });
  });

  scenario("repairing it replays what it had quarantined, with the descendants, and nothing else", async (p) => {
    expect(await p.play(...family("west"), create("orders", order("o2", "east")))).toEqual({
      quarantined: 2,
      parked: 2,
    });
    expect(await p.map(["acme", "west", "co", "t2"])).toMatchObject({ releases: 3 });
    expect(await p.play()).toEqual({ routed: 3, quarantined: 1 });
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2", b1: "t2" });
  });

  scenario("a repair that uncovers the next fault changes the reason", async (p) => {
    await p.play(create("orders", order("o1", "west"), { name: "bravo" }));
    await p.map(["bravo", "east", "co", "t1"]);
    await p.play();
    expect(await p.reasons()).toEqual(["o1 missing_store_mapping"]);
  });

  scenario("an import reaches a running router by its next window", async (p) => {
    p.send(create("orders", order("o1", "west")));
    while (!(await p.routeWindow()));
    await p.map(["acme", "west", "co", "t2"], ["acme", "north", "co", "t1", false]);
    p.send(create("orders", order("o2", "north")));
    while (!(await p.routeWindow()));
    await p.load();
    expect(p.owners()).toEqual({ o1: "t2" });
  });
});

describe("nothing falls back", () => {
  const oneTenant = { tenants: ["default"], mappings: [["acme", "north", "co", "default"]] };
  const similar = ["North", "north ", " north", "nort", "north1", "nörth", "north\0", "%", "*", "default", "acme"];

  scenario(
    "to a default tenant, the only tenant, the previous message's tenant or a similar name",
    async (p) => {
      await p.play(
        create("orders", order("mapped", "north")),
        ...similar.map((store, at) => create("orders", order(`store${at}`, store))),
        ...["Acme", "acme ", "acm"].map((name) => create("orders", order("account", "north"), { name })),
        create("orders", order("none", null)),
        create("items", item("orphan", "Mapped")),
      );
      expect(p.owners()).toEqual({ mapped: "default" });
    },
    oneTenant,
  );

  scenario("to a tenant_id in the payload or the environment", async (p) => {
    for (const name of ["TENANT_ID", "TENANT", "DEFAULT_TENANT", "TENANT_CDC_TENANT"]) vi.stubEnv(name, "t1");
    onTestFinished(() => void vi.unstubAllEnvs());
    const claim = { tenant_id: "t1", company_id: "co", tenant_database: "t1" };
    const claiming = (key, store) => ({ ...create("orders", order(key, store, claim), claim), ...claim });
    await p.play(claiming("o1", "west"), claiming("o2", null), claiming("o3", "south"));
    expect(p.owners()).toEqual({ o3: "t2" });
  });
});

describe("a missing or inactive warehouse blocks that tenant alone, and is no quarantine", () => {
  for (const reason of ["unregistered", "inactive"]) {
    scenario(reason, async (p) => {
      await p.map(["acme", "west", "co", "t3"]);
      if (reason === "inactive") await p.register(["t3"], false);
      expect(await p.play(...family("west"), create("orders", order("o2", "north")))).toEqual({ routed: 4 });
      expect(await p.tenant("t3")).toMatchObject({ state: "blocked", blocked_reason: reason });
      expect(await p.tenant("t1")).toMatchObject({ state: "ok", blocked_reason: null, pending_batches: 0 });
      expect(p.rawChanges("t3")).toHaveLength(3);
      expect(p.owners()).toEqual({ o2: "t1" });

      await p.play(remove("item_bumps", { bump_guid: "b1" }));
      await p.register(["t3"]);
      await p.play();
      expect(p.owners()).toEqual({ o1: "t3", i1: "t3", o2: "t1" });
      expect(await p.tenant("t3")).toMatchObject({ state: "ok", pending_batches: 0 });
    });
  }
});

describe("an ignored store", () => {
  const ignore = (p, store) => ignoreStore(p.control, { source: "kds", store });

  scenario("has its held and later events counted as ignored, descendants included", async (p) => {
    await p.play(...family("west"));
    await ignore(p, "west");
    expect(await p.play(create("items", item("i2", "o1")))).toEqual({ ignored: 4 });
    expect(p.lakeText()).toBe("");
  });

  scenario("is taken from the tenant that had it", async (p) => {
    await p.play(...family("north"), create("orders", order("o2", "north2")));
    await ignore(p, "north");
    await p.play();
    expect(p.owners()).toEqual({ o2: "t1" });
  });

  scenario("takes in a row that moves there, and gives up one that leaves, with their descendants", async (p) => {
    await ignoreStore(p.control, { source: "kds", store: "lab", account: "acme" });
    await p.play(...family("north"), update("orders", order("o1", "lab")));
    expect(p.owners()).toEqual({});
    await p.play(update("orders", order("o1", "south")));
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2", b1: "t2" });
  });

  scenario("gives its current rows to a tenant that is mapped to it later", async (p) => {
    await p.play(...family("west"));
    await ignore(p, "west");
    await p.play(update("items", item("i1", "o1", { qty: 2 })), remove("item_bumps", { bump_guid: "b1" }));
    await p.map(["acme", "west", "co", "t2"]);
    await p.play();
    expect(p.owners()).toEqual({ o1: "t2", i1: "t2" });
    expect(p.column("t2", "items", "qty")).toEqual([2]);
  });
});
