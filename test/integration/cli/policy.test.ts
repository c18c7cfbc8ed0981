import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { expectRefusal } from "../../cli/support.js";
import { create, remove, update } from "../../support/events.js";
import { KINDS, placesOf, useWarehouse } from "./warehouses.js";

const [OLD_KEY, NEW_KEY] = ["a".repeat(32), "b".repeat(32)];
const hmac = (key: string | Buffer, text: string) => createHmac("sha256", key).update(text).digest();
const hashOf = (key: string, value: string) => hmac(hmac(hmac(key, "tenant-cdc"), "t1"), value).toString("hex");

const rules = (hash_key: string, policy: object) => ({
  hash_key,
  tables: { people: { key: "id", store: "store", history: true, columns: { owes: "decimal(6,2)" }, ...policy } },
});
const person = (id: number, version: string, owes = "1.00") => ({
  id,
  store: "north",
  name: `name-${version}`,
  note: `ZqNote-${version}`,
  email: `ZqMail-${version}`,
  phone: "555-0100",
  api_token: `ZqToken-${version}`,
  owes,
});

describe.each(KINDS)("on %s", (kind) => {
  const warehouse = useWarehouse(kind);

  test("a tighter policy with a purge leaves its values nowhere but in the state", async () => {
    const space = await warehouse.workspace(rules(OLD_KEY, { hash: ["phone"] }), { north: "t1" });
    const placesWith = async (pattern: RegExp) => placesOf(await warehouse.filesWith(space, pattern));
    const withdrawn = [/ZqNote/, /ZqMail/, new RegExp(hashOf(OLD_KEY, "555-0100"))];
    space.append([
      create("people", person(1, "first")),
      create("people", person(2, "deleted")),
      create("people", person(3, "failing", "no number")),
      update("people", person(1, "second")),
      remove("people", { id: 2 }),
    ]);
    await space.ok("run", "--once");
    await space.ok("export");
    for (const pattern of withdrawn) {
      const everywhere = ["lake/curated", "lake/failed", "lake/raw", "warehouses"];
      expect(await placesWith(pattern)).toEqual(expect.arrayContaining(everywhere));
    }
    expect(await placesWith(/ZqToken/)).toEqual(["state"]);
    expect((await space.json("status")).columns).toEqual([{ table: "people", withheld: ["api_token"], unknown: [] }]);

    space.configure(warehouse.settings(rules(NEW_KEY, { exclude: ["note"], hash: ["phone", "email"] })));
    expectRefusal(await space.cli("run", "--once"), 2, /tables\.people\.exclude.*config apply/s);
    expect((await space.json("config", "plan")).columns).toEqual([
      { table: "people", column: "email", change: "hashed" },
      { table: "people", column: "note", change: "goes" },
      { table: "people", column: "phone", change: "rehashed" },
    ]);
    await space.ok("config", "apply", "--purge-history");
    await space.ok("run", "--once");

    for (const pattern of withdrawn) expect((await placesWith(pattern)).filter((one) => one !== "state")).toEqual([]);
    expect(await placesWith(/name-second/)).toContain("lake/curated");
    expect(await warehouse.select(space, "t1", "select name, email, phone from people")).toEqual([
      ["name-second", hashOf(NEW_KEY, "ZqMail-second"), hashOf(NEW_KEY, "555-0100")],
    ]);
    const history = "select name, email from people_history where id = 1 order by _cdc_order";
    expect(await warehouse.select(space, "t1", history)).toEqual([
      ["name-first", null],
      ["name-second", null],
    ]);
    space.append([remove("people", { id: 3 })]);
    await space.ok("run", "--once");
    await space.ok("verify");

    const script = /```sh\n(node -e .*?)```/s.exec(readFileSync("docs/columns.md", "utf8"))?.[1] ?? "";
    const own = script.replace("taco_town", "t1").replace("ann@example.com", "555-0100");
    const { stdout } = await space.spawn("sh", ["-c", own], { HASH_KEY: NEW_KEY }).ended;
    expect(stdout.trim()).toBe(hashOf(NEW_KEY, "555-0100"));
  });
});
