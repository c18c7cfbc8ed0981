import { expect, test } from "vitest";
import { normalize } from "../../src/warehouse/normalize.js";
import { create, order, TOAST, update, wrapped } from "../support/events.js";
import { startPipeline } from "../support/pipeline.js";
import { arrayOf, data, decimal, plain, time, unscaled } from "../warehouse/values.js";

const perByte = (item: (byte: bigint) => string) => `[${[...Buffer.from(TOAST)].map((byte) => item(BigInt(byte)))}]`;
const UUID = '["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]';
const anyScale = data("VariableScaleDecimal", "struct");

const FORMS = [
  ["smallint", plain("int16"), perByte(String)],
  ["timestamp", time("MicroTimestamp"), perByte(String)],
  ["double", plain("double"), perByte((byte) => `${byte}.0`)],
  ["numeric(10,2)", decimal(10, 2), perByte((byte) => unscaled(byte * 100n))],
  ["numeric(10,2), unscaled", decimal(10, 2), perByte(unscaled)],
  ["numeric(30,20), as numbers", decimal(30, 20), perByte((byte) => `${byte}.${"0".repeat(20)}`)],
  ["numeric", anyScale, perByte((byte) => `{"scale":0,"value":${unscaled(byte)}}`)],
  ["timestamptz", time("ZonedTimestamp", "string"), `["${TOAST}"]`],
  ["bytea", plain("bytes"), `["${Buffer.from(TOAST).toString("base64")}"]`],
  ["uuid", data("Uuid"), UUID],
] as const;

const load = (items, json: string) => normalize(new Map(), "t", `{"v":${json}}`, [{ ...arrayOf(items), field: "v" }]);

test.each(FORMS)("an unchanged array of %s keeps its value, and is never loaded as sent", async (_, items, json) => {
  const p = await startPipeline();
  const row = (qty: number, v: unknown) => order("o1", "north", { qty, v });
  await p.run(create("orders", row(1, [])), JSON.stringify(update("orders", row(2, "@"))).replace('"@"', json));
  expect(p.rows("t1", "orders")).toEqual([row(2, [])]);
  expect(load(items, json)).toContain("unchanged TOAST value");
});

test.each([
  ["bytea of one byte each", plain("bytes"), perByte(unscaled)],
  ["text that is the UUID", plain("string"), UUID],
  ["decimals of another size", decimal(10, 2), perByte((byte) => unscaled(byte * 10n))],
  ["decimals with one that differs", decimal(10, 2), perByte((byte) => unscaled(byte === 98n ? byte : byte * 100n))],
  ["decimals of any scale", anyScale, perByte((byte) => `{"scale":1,"value":${unscaled(byte)}}`)],
  ["decimals that differ far out", decimal(30, 20), perByte((byte) => `${byte}.${"0".repeat(19)}1`)],
  ["booleans", plain("boolean"), perByte(() => "true")],
])("an array of %s is a real value", (_, items, json) => expect(load(items, json)).toHaveProperty("cells"));

test("a real value that is another type's placeholder replaces the earlier one", async () => {
  const p = await startPipeline();
  const row = (v: unknown) => order("o1", "north", { v });
  const typed = (event: object) => wrapped(event, { v: arrayOf(plain("string")) });
  await p.run(typed(create("orders", row([]))), typed(update("orders", row(JSON.parse(UUID)))));
  expect(p.rows("t1", "orders")).toEqual([row(JSON.parse(UUID))]);
});
