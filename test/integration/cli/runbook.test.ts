import { readFileSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { keys, warehouseOf } from "../../cli/support.js";
import { create, KDS_TABLES, order, read } from "../../support/events.js";
import { MAIN, workspace } from "../../support/workspace.js";

/** Each block of commands, by its section's heading. */
const BLOCKS = new Map(
  readFileSync("docs/runbook.md", "utf8")
    .split(/^#+ /m)
    .flatMap((section) => {
      const block = /```sh\n(.*?)```/s.exec(section)?.[1];
      return block === undefined ? [] : [[section.split("\n")[0], block] as const];
    }),
);

test("each block of the runbook runs as written, and mends what its section describes", async () => {
  const space = await workspace().map({ north: "taco_town", south: "burger_barn" });
  const left = new Set(BLOCKS.keys());
  const follow = async (heading: string, placeholders: Record<string, string> = {}) => {
    const block = BLOCKS.get(heading).replace(/(?<= )[A-Z_]{2,}\b/g, (name) => placeholders[name] ?? name);
    const script = `run() { "${process.execPath}" "${MAIN}" "$@"; }\n${block.replaceAll("tenant-cdc ", "run ")}`;
    const { code, stdout, stderr } = await space.spawn("sh", ["-ec", script]).ended;
    expect(code, `${heading}: ${stdout}${stderr}`).toBe(0);
    left.delete(heading);
    return stdout;
  };
  const ordersOf = (tenant: string) => keys(space, tenant, "orders");
  const mapping = (line: string) =>
    space.write("mappings.csv", `source,source_account_id,store_guid,company_id,tenant_id\n${line}\n`);
  space.append([
    create("orders", order("o1", "north", { hidden: false })),
    create("orders", order("o2", "west", { hidden: true })),
    create("orders", order("o3", "far"), { name: "other" }),
  ]);
  await space.ok("run", "--once");
  expect(await follow("Runbook")).toContain("belongs to tenant taco_town");

  const [{ cause }] = (await space.json("status")).held;
  const [{ id }] = await space.json("quarantine", "list");
  expect(await follow("Held events", { CAUSE: `${cause}`, ID: `${id}` })).toContain("o2");

  space.write("tenants.csv", "tenant_id,tenant_database\nnew,db_new\n");
  mapping("kds,other,far,other_co,new");
  await follow("missing_account_mapping");
  mapping("kds,acme,west,co,taco_town");
  await follow("missing_store_mapping");
  await space.ok("run", "--once");
  expect([await ordersOf("taco_town"), await ordersOf("new")]).toEqual([["o1", "o2"], ["o3"]]);

  rmSync(warehouseOf(space, "taco_town"));
  await follow("A lost or damaged warehouse");
  expect(await ordersOf("taco_town")).toEqual(["o1", "o2"]);

  await follow("A wrong mapping", { STORE: "west", RIGHT_TENANT: "burger_barn" });
  expect([await ordersOf("taco_town"), await ordersOf("burger_barn")]).toEqual([["o1"], ["o2"]]);

  space.append([read("orders", order("o2", "west", { hidden: true }), { snapshot: "last" })]);
  await space.ok("run", "--once");
  await follow("A lost delete");
  expect(await ordersOf("taco_town")).toEqual([]);

  space.configure({ tables: { ...KDS_TABLES, orders: { ...KDS_TABLES.orders, where: { hidden: [false, null] } } } });
  await follow("A wrong rule");
  expect([await ordersOf("burger_barn"), [...left]]).toEqual([[], []]);
});
