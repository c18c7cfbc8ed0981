import { createHash } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test, vi } from "vitest";
import { Destinations } from "../../src/delivery/destinations.js";
import { editLines } from "../../src/lake/edit.js";
import { explainRow } from "../../src/operations/explain.js";
import { moveStore } from "../../src/operations/stores.js";
import { switchTenant } from "../../src/operations/tenants.js";
import { verifyTenant } from "../../src/operations/verify.js";
import { readAudit } from "../../src/state/audit.js";
import { startScenario } from "../route/scenario.js";
import { create, KDS_TABLES, order, remove } from "../support/events.js";

const noise = (seed) => createHash("sha256").update(String(seed)).digest("hex");
const own = (key) => create("orders", order(key, "north", { note: noise(key) }));
const secret = (key) => create("orders", order(key, "north2", { note: `SECRET ${noise(key)}` }));
const purge = (p) => moveStore(p.control, { source: "kds", store: "north2", tenant: "t2", history: "purge" });
const objectsIn = (p, area) => [...p.lake.objects.keys()].filter((path) => path.match(`^${area}/.*=t1/.*gz$`)).sort();
const damage = (p, path, how) => p.lake.objects.set(path, how(p.lake.objects.get(path)));
const cutShort = (bytes) => bytes.subarray(0, -30);
const editText = (edit) => (bytes) => gzipSync(edit(gunzipSync(bytes).toString()));

async function audited(p, action) {
  const details = [];
  for await (const { detail } of readAudit(p.state, [action])) details.push(detail);
  return details;
}

test.each([
  ["is cut short", cutShort, ["a", "b"]],
  ["has a wrong checksum", (bytes) => bytes.fill(0, bytes.length - 8), []],
  ["has a broken line", editText((text) => text.replace('"key":"s1"', "")), ["a", "b"]],
  ["has a broken header", editText((text) => text.slice(5)), ["a", "b"]],
  ["is empty", () => Buffer.alloc(0), []],
  ["is no gzip", () => Buffer.from("SECRET"), []],
])("a purge gets past a raw object that %s, and keeps what is legible of other stores", async (_, how, kept) => {
  const p = await startScenario();
  await p.play(own("a"), secret("s1"), own("b"), secret("s2"));
  await p.play(secret("s3"), own("c"));
  const [object] = objectsIn(p, "raw");
  damage(p, object, how);
  await purge(p);
  await p.play();
  expect((await p.status()).unfinished).toEqual([]);
  expect(p.lakeText("t1")).not.toContain("SECRET");
  expect(p.rawChanges("t1").map(({ key }) => key)).toEqual([...kept, "c"]);
  expect(await audited(p, "damaged object purged")).toMatchObject([{ object, lines_kept: kept.length }]);
  expect(await audited(p, "rebuild")).toEqual([]);
});

test("a purge gets past a damaged failed package", async () => {
  const p = await startScenario({ tables: { orders: { ...KDS_TABLES.orders, columns: { note: "integer" } } } });
  await p.play(own("a"), secret("s1"), secret("s2"));
  const [object] = objectsIn(p, "failed");
  damage(p, object, cutShort);
  await purge(p);
  await p.play();
  expect(p.lakeText("t1")).not.toContain("SECRET");
  expect(await audited(p, "damaged object purged")).toMatchObject([{ object, lines_kept: 1 }]);
});

const member = (...lines) => gzipSync(lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
const HEADER = { format: 1, batch: "b", source: "kds" };
const line = (key, store) => ({ op: "upsert", account: "", table: "t", key, store, image: `${store} ${noise(key)}` });
const withoutSecret = ({ store }, text) => (store === "SECRET" ? null : text);

test("damage to one gzip member costs nothing of the next, and hides nothing from a purge", async () => {
  const zeroed = member(line("s1", "SECRET")).fill(0, 0, 1);
  const object = Buffer.concat([member(HEADER), zeroed, member(line("s2", "SECRET"), line("a", "own"))]);
  const { text } = await editLines(object, withoutSecret);
  expect(text).toBe(gunzipSync(member({ ...HEADER, damaged: true }, line("a", "own"))).toString());
});

test("a purged value survives no damaged byte, wherever it is", async () => {
  const object = member(HEADER, line("a", "own"), line("s1", "SECRET"), line("b", "own"));
  for (let at = 0; at < object.length; at++) {
    const bytes = Buffer.from(object);
    bytes[at] ^= 1 << (at % 8);
    const { text } = await editLines(bytes, withoutSecret);
    expect(text, `byte ${at}`).not.toMatch(new RegExp(`SECRET|${noise("s1").slice(20, 30)}`));
  }
});

test.each([
  ["damaged", (p, path) => damage(p, path, cutShort)],
  ["missing", (p, path) => p.lake.objects.delete(path)],
])(
  "a waiting batch whose object is %s is named with its cure, and a purge loses none of its rows",
  async (_, spoil) => {
    const p = await startScenario();
    await p.play(own("gone"), secret("s1"));
    await switchTenant(p.control, "t1", "pause");
    await p.play(secret("s2"), own("a"), remove("orders", order("gone", null)));
    const object = objectsIn(p, "raw").at(-1);
    spoil(p, object);

    const named = new RegExp(`${object} is .*"tenant-cdc rebuild t1"`);
    await expect(explainRow(p.control, p.lake, { table: "orders", key: ["a"] })).rejects.toThrow(named);
    expect((await verifyTenant(p.control, new Destinations(p.lake, new Map()), "t1")).error).toMatch(named);
    await switchTenant(p.control, "t1", "resume");
    await p.play();
    expect((await p.tenant("t1")).error).toMatch(named);

    await switchTenant(p.control, "t1", "pause");
    await purge(p);
    await p.play();
    expect(p.lakeText("t1")).not.toContain("SECRET");
    // The paused warehouse still has s1.
    expect((await p.status()).unfinished.map(({ kind }) => kind)).toContain("purge");
    await switchTenant(p.control, "t1", "resume");
    await p.play();
    expect(p.owners()).toEqual({ a: "t1", s1: "t2", s2: "t2" });
    expect((await p.status()).unfinished).toEqual([]);
    expect(await audited(p, "rebuild")).toEqual([{ tenant: "t1", object }]);
  },
);

test("an object that the lake refuses is named, holds up no other, and keeps the purge unfinished", async () => {
  const p = await startScenario();
  await p.play(secret("s1"));
  await p.play(secret("s2"));
  const [object] = objectsIn(p, "raw");
  const get = p.lake.get.bind(p.lake);
  const spy = vi.spyOn(p.lake, "get");
  spy.mockImplementation((path) => (path === object ? Promise.reject(new Error("denied")) : get(path)));
  await purge(p);
  await p.play();
  expect(p.rawChanges("t1").map(({ key }) => key)).toEqual(["s1"]);
  expect((await p.status()).unfinished).toMatchObject([{ kind: "purge", error: expect.stringContaining(object) }]);
  spy.mockRestore();
  await p.play();
  expect(p.rawChanges("t1")).toEqual([]);
});
