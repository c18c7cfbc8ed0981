import { expect, test } from "vitest";
import { applyConfig } from "../../src/operations/config-apply.js";
import { planConfig } from "../../src/operations/config-plan.js";
import { moveStore } from "../../src/operations/stores.js";
import { switchTenant } from "../../src/operations/tenants.js";
import { create, remove, TOAST, update } from "../support/events.js";
import type { Scenario } from "./rules-change.js";
import { scenario, startScenario } from "./scenario.js";

const hash_key = "a key of at least thirty-two characters";
const settings = (policy: object = {}, key = hash_key) => ({
  hash_key: key,
  tables: { users: { key: "id", store: "store", ...policy } },
});
const user = (id: number, more: object = {}) => ({ id, store: "north", name: "Ann", email: `${id}@mail`, ...more });

async function change(p: Scenario, history: "keep" | "purge", ...to: Parameters<typeof settings>) {
  p.reconfigure(settings(...to));
  const { columns } = await planConfig(p.control);
  await applyConfig(p.control, history);
  await p.play();
  expect((await p.status()).unfinished).toEqual([]);
  return columns.map(({ column, change }) => `${column} ${change}`);
}

scenario(
  "status names what is withheld unasked, and what a policy names in vain",
  async (p) => {
    await p.play(create("users", user(1, { api_token: "t", margin: 3 })));
    expect(p.rows("t1", "users")).toEqual([{ id: 1, store: "north", name: "Ann", email: "1@mail" }]);
    const unknown = [{ list: "exclude", column: "emial" }];
    expect((await p.status()).columns).toEqual([{ table: "users", withheld: ["api_token"], unknown }]);
    await change(p, "keep", { exclude: ["margin", "api_token"] });
    expect((await p.status()).columns).toEqual([]);
  },
  settings({ exclude: ["Margin", "emial"] }),
);

scenario(
  "the store column can be withheld, and a value that is left out is still filled",
  async (p) => {
    await p.play(create("users", user(1, { bio: "long" })), update("users", user(1, { bio: TOAST, store: "south" })));
    expect(p.rows("t2", "users")).toEqual([{ id: 1, bio: "long" }]);
  },
  settings({ include: ["bio"] }),
);

scenario(
  "a store whose column is withheld is in no line, and a purge still finds its lines and versions",
  async (p) => {
    await p.play(create("users", user(1)), remove("users", { id: 1 }), create("users", user(2, { store: "north2" })));
    expect(p.lakeText("t1")).not.toContain("north");
    await moveStore(p.control, { source: "kds", account: "acme", store: "north", tenant: "t2", history: "purge" });
    await p.play();
    expect(new Set(p.rawChanges("t1").map(({ key }) => key))).toEqual(new Set(["2"]));
    expect(p.history("t1", "users")).toMatchObject([{ id: "2" }]);
  },
  settings({ exclude: ["store"], history: true }),
);

scenario(
  "a purge that withholds the store column takes the store out of earlier lines, removals too",
  async (p) => {
    await p.play(create("users", user(1)), create("users", user(2)), remove("users", { id: 2 }));
    await change(p, "purge", { hash: ["store"] });
    expect(p.lakeText("t1")).not.toContain("north");
    expect(new Set(p.rawChanges("t1").map(({ store, masked }) => `${store} ${masked}`)).size).toBe(1);
  },
  settings(),
);

scenario(
  "a hashed column ignores its declared type, and fails its row if its value is unknown",
  async (p) => {
    await p.play(create("users", user(1, { age: 41 })), update("users", user(2, { age: TOAST })));
    expect(p.column("t1", "users", "age")).toEqual([expect.stringMatching(/^[0-9a-f]{64}$/)]);
    expect(await p.failedRows()).toMatchObject([{ key: "2" }]);
  },
  settings({ hash: ["age"], columns: { age: "integer" } }),
);

test.each([
  [{ exclude: ["email"] }, hash_key, "tables.users.exclude has changed"],
  [{ hash: ["name"], history: true }, hash_key, "tables.users.history has changed"],
  [{ hash: ["name"] }, `${hash_key}!`, "hash_key has changed"],
])("a run refuses %j once there are rows", async (policy, key, message) => {
  const p = await startScenario(settings({ hash: ["name"] }));
  await p.play(create("users", user(1)));
  p.reconfigure(settings(policy, key));
  await expect(p.play()).rejects.toThrow(message);
});

scenario(
  "a column that goes leaves the table, and stays in the lake and the history unless it is purged",
  async (p) => {
    await p.play(create("users", user(1)), create("users", user(2)), remove("users", { id: 2 }));
    expect(await change(p, "keep", { history: true, exclude: ["email"] })).toEqual(["email goes"]);
    expect(p.columns("t1", "users")).toEqual(["id", "store", "name"]);
    expect(p.lakeText()).toContain("2@mail");
    expect(p.history("t1", "users").map(({ email }) => email)).toEqual(["1@mail", "2@mail", null]);

    expect(await change(p, "purge", { history: true, exclude: ["email", "name"] })).toEqual(["name goes"]);
    expect(p.lakeText() + JSON.stringify(p.history("t1", "users"))).not.toMatch(/@mail|Ann/);
    expect(p.history("t1", "users").map(({ op, id }) => `${op} ${id}`)).toEqual(["upsert 1", "upsert 2", "delete 2"]);
  },
  settings({ history: true }),
);

scenario(
  "a column can be hashed, hashed under another key, and given back",
  async (p) => {
    await p.play(create("users", user(1)));
    expect(await change(p, "purge", { hash: ["email"] })).toEqual(["email hashed"]);
    const [first] = p.column("t1", "users", "email");
    expect(p.lakeText()).not.toContain("@mail");
    expect(p.lakeText()).toContain(first);
    expect(await change(p, "purge", { hash: ["email"] }, `${hash_key}!`)).toEqual(["email rehashed"]);
    expect(p.column("t1", "users", "email")).toEqual([expect.stringMatching(/^[0-9a-f]{64}$/)]);
    expect(p.lakeText()).not.toContain(first);
    expect(await change(p, "keep", {})).toEqual(["email unhashed"]);
    expect(p.column("t1", "users", "email")).toEqual(["1@mail"]);
  },
  settings(),
);

scenario(
  "a purge does not wait for a paused tenant's lake, and its waiting batches bring nothing back",
  async (p) => {
    await switchTenant(p.control, "t1", "pause");
    await p.play(create("users", user(1)));
    p.reconfigure(settings({ exclude: ["email"] }));
    await applyConfig(p.control, "purge");
    await p.play();
    expect(p.lakeText()).not.toContain("@mail");
    await switchTenant(p.control, "t1", "resume");
    await p.play();
    expect(p.rows("t1", "users")).toEqual([{ id: 1, store: "north", name: "Ann" }]);
  },
  settings(),
);

test("the state, the plan and the audit log do not hold the hash key", async () => {
  const p = await startScenario(settings());
  await p.play(create("users", user(1)));
  await change(p, "keep", { hash: ["email"] });
  const { secret } = p.config.tables.get("users").policy;
  expect(JSON.stringify(await p.state.all("select * from sources"))).not.toContain(hash_key);
  expect(JSON.stringify([await p.state.all("select * from audit"), await p.status()])).not.toContain(secret);
});

scenario(
  "each change keeps its own choice of history, whatever follows it before a run",
  async (p) => {
    await p.play(create("users", user(1)));
    p.reconfigure(settings({ exclude: ["email"] }));
    await applyConfig(p.control, "purge");
    await change(p, "keep", { exclude: ["email", "name"] });
    expect(p.lakeText()).not.toContain("@mail");
    expect(p.lakeText()).toContain("Ann");
  },
  settings(),
);

scenario(
  "a table that was removed can be added again with a purge",
  async (p) => {
    await p.play(create("users", user(1)));
    p.reconfigure({ tables: {} });
    await applyConfig(p.control, "keep");
    await p.play();
    expect(p.lakeText()).toContain("@mail");
    await change(p, "purge", { exclude: ["email"] });
    expect(p.lakeText()).not.toContain("@mail");
  },
  settings(),
);
