import { describe, expect, test } from "vitest";
import { discardHeld } from "../../src/operations/held.js";
import { scenario, startScenario } from "../route/scenario.js";
import { create, family, flattened, item, keyChange, order, TOAST, update, wrapped } from "../support/events.js";

const withValue = (value: string, form = (event) => event, store = "north") =>
  JSON.stringify(form(create("orders", order("o1", store, { value: "?" })))).replace('"?"', () => value);
const nested = (levels: number) => `${"[".repeat(levels)}${"]".repeat(levels)}`;
const columns = (count: number) => Object.fromEntries(Array.from({ length: count - 2 }, (_, at) => [`c${at}`, at]));

async function expectLimit(within: object | string, past: object | string, detail: RegExp) {
  const p = await startScenario();
  expect(await p.play(past, within)).toEqual({ routed: 1, quarantined: 1 });
  const [record] = await p.held();
  expect([record.reason, record.transport.line]).toEqual(["invalid_message", 1]);
  expect(record.detail).toMatch(detail);
  expect(record.body === p.messages[0].body, "the body is untouched").toBe(true);
}

describe("a message at a limit is routed, and one past it is quarantined with its body", () => {
  test("16 MB, counted in bytes", async () => {
    const room = 16 * 1024 * 1024 - withValue('""').length;
    const text = "€".repeat(Math.floor(room / 3)) + "x".repeat(room % 3);
    await expectLimit(withValue(`"${text}"`), withValue(`"${text}x"`), /16 MB/);
  });

  test.each([
    ["an envelope", 2, undefined],
    ["a schema wrapper", 3, (event) => wrapped(event, {})],
    ["a flattened event", 1, flattened],
  ])("64 levels in %s", (_, above, form) =>
    expectLimit(withValue(nested(64 - above), form), withValue(nested(65 - above), form), /64 levels/),
  );

  test("brackets in a string are no levels, and a million levels overflow nothing", () =>
    expectLimit(withValue(`"\\"${"[{".repeat(100)}"`), withValue(nested(1e6)), /64 levels/));

  test.each(["before", "source", "transaction"])("64 levels under %s", (member) => {
    const deep = (levels: number) =>
      withValue(nested(levels), (event) => ({
        ...event,
        after: order("o1", "north"),
        [member]: { ...event[member], value: "?" },
      }));
    return expectLimit(deep(62), deep(63), /64 levels/);
  });

  test("1,600 columns", () => {
    const wide = (count: number) => create("orders", order("o1", "north", columns(count)));
    return expectLimit(wide(1600), wide(1601), /1,?600 columns/);
  });
});

describe.each([
  ["too many columns", columns(1601)],
  ["too many bytes", { large: '"\\'.repeat(5e6) }],
  ["too many levels", { deep: JSON.parse(nested(70)) }],
])("an event that is quarantined for %s", (_, values) => {
  const change = (store: string) => update("orders", order("o1", store, { note: "new", ...values }));
  const unchanged = (key = "o1") => order(key, "north", { note: TOAST });

  scenario("names its row, and keeps new children from the tenant that the row has left", async (p) => {
    const events = [...family("north"), change("south"), create("items", item("i2", "o1"))];
    await p.play(...events);
    expect(p.keys("t1", "items")).toEqual(["i1"]);
    expect(await p.held({ kind: "quarantined" })).toMatchObject([
      {
        source_account_id: "acme",
        store_guid: "south",
        table: "orders",
        key: "o1",
        position: { lsn: events[3].source.lsn },
      },
    ]);
    await discardHeld(p.control, { kind: "quarantined" });
    await p.play();
    expect(p.owners()).toEqual({ i1: "t2", i2: "t2", b1: "t2" });
  });

  scenario("fails a later event that leaves a value out, and holds up no child", async (p) => {
    await p.play(create("orders", order("o1", "north", { note: "old" })), change("north"));
    await p.play(create("items", item("i1", "o1")), update("orders", unchanged()));
    expect((await p.failedRows()).map(({ key }) => key)).toEqual(["o1"]);
    expect(p.keys("t1", "items")).toEqual(["i1"]);
    await p.play(update("orders", order("o1", "north", { note: "newer" })), update("orders", unchanged()));
    expect([await p.failedRows(), p.column("t1", "orders", "note")]).toEqual([[], ["newer"]]);
  });

  scenario("leaves no earlier value to the row's new key", async (p) => {
    await p.play(create("orders", order("o1", "north", { note: "old" })), change("north"));
    await p.play(...keyChange("orders", order("o1", null), unchanged("o2")));
    expect([p.keys("t1", "orders"), (await p.failedRows()).map(({ key }) => key)]).toEqual([[], ["o2"]]);
  });
});

test("an event whose store is no name keeps new children from the tenant that its row has left", async () => {
  const p = await startScenario();
  await p.play(...family("north"), update("orders", order("o1", ["south"])), create("items", item("i2", "o1")));
  expect(p.keys("t1", "items")).toEqual(["i1"]);
});

test("an invalid event of another schema's table says nothing of the row with its key", async () => {
  const p = await startScenario();
  const events = [...family("north"), update("orders", order("o1", "south", columns(1601)), { schema: "archive" })];
  await p.play(...events, create("items", item("i2", "o1")));
  expect(p.keys("t1", "items")).toEqual(["i1", "i2"]);
});
