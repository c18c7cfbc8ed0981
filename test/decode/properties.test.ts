import fc from "fast-check";
import { expect, test } from "vitest";
import { decode } from "../../src/decode/decode.js";
import { IgnoredTables } from "../../src/decode/table-names.js";
import { parseExact, stringifyExact } from "../../src/values/json.js";
import { comparableNumber } from "../../src/values/numbers.js";
import { startScenario } from "../route/scenario.js";
import {
  binlog,
  create,
  flattened,
  item,
  order,
  read,
  remove,
  truncate,
  update,
  withDigits,
  wrapped,
} from "../support/events.js";
import { configWith } from "../support/pipeline.js";
import { decimal } from "../warehouse/values.js";

const SEED = 3;
const rules = {
  account: { field: "source.name" },
  tables: configWith().tables,
  formerTables: new Map(),
  ignoreTables: new IgnoredTables(["audit"]),
};
const decodeBody = (body: string, key?: string) => decode({ body, key, transport: { file: "f", line: 1 } }, rules);

const VALID = [
  create("orders", order("o1", "north", { tags: ["a"], total: 1.5 })),
  update("items", item("i1", "o1"), binlog(4)),
  remove("orders", order("o1", "")),
  truncate("items"),
  wrapped(read("orders", order("Arw=", "north")), { order_guid: decimal(10, 2), tags: { type: "array", items: {} } }),
  flattened(create("items", item("i2", "o1"))),
  {
    Type: "Notification",
    Message: JSON.stringify(create("orders", order("o2", "south"))),
    MessageAttributes: { a: { Value: "b" } },
  },
  ["PayloadS3Pointer", {}],
];

const oddValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2, stringUnit: "binary" }),
  fc.constantFrom(
    undefined,
    "",
    "\0",
    "\ud800",
    "#1e400",
    "#-1",
    "#9007199254740991",
    "#99999999999999999999999",
    "__proto__",
  ),
  fc.constantFrom({ toString: 1, valueOf: 1 }, { scale: 1e9, value: "AA==" }, { scale: 0, value: "=" }, [[]]),
);

function paths(value: unknown): string[][] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([name, inner]) => [[name], ...paths(inner).map((path) => [name, ...path])]);
}

/** A valid message with one member replaced. */
const wrongMember = fc
  .constantFrom(...VALID.flatMap((event) => paths(event).map((path) => ({ event, path }))))
  .chain(({ event, path }) =>
    oddValue.map((value) => {
      const copy = structuredClone(event);
      path.slice(0, -1).reduce((inner, name) => inner[name], copy)[path.at(-1)] = value;
      return withDigits(copy);
    }),
  );

/** A valid message with a few characters cut out or put in. */
const damagedText = fc
  .tuple(
    fc.constantFrom(...VALID.map(withDigits)),
    fc.nat(),
    fc.nat(3),
    fc.constantFrom("", ...'{}[]",:\\\n0e.-', "1e9"),
  )
  .map(
    ([text, place, cut, added]) => text.slice(0, place % text.length) + added + text.slice((place % text.length) + cut),
  );

const anyBody = fc.oneof(
  { arbitrary: wrongMember, weight: 5 },
  { arbitrary: damagedText, weight: 3 },
  fc.json(),
  fc.string(),
);

test("no message crashes the decoder, and none that is not JSON becomes an event", () => {
  const property = fc.property(anyBody, fc.option(fc.json(), { nil: undefined }), (body, key) => {
    const { kind } = decodeBody(body, key);
    if (kind !== "rejected" && body.trim() !== "") JSON.parse(body);
  });
  fc.assert(property, { seed: SEED, numRuns: 10_000 });
});

test("no message stops the router or a load, and each has one outcome", async () => {
  const p = await startScenario();
  const counts = await p.play(...fc.sample(anyBody, { seed: SEED, numRuns: 2000 }));
  expect(Object.keys(counts)).toEqual(expect.arrayContaining(["routed", "duplicate", "quarantined"]));
  expect((await p.status()).tenants.map(({ state }) => state)).toEqual(["ok", "ok"]);
});

test("a message means the same in Debezium's layout and in any other", () => {
  const meaning = (body: string) => {
    const { image, source, ...rest } = decodeBody(body);
    return { ...rest, image: image && JSON.parse(image) };
  };
  const property = fc.property(wrongMember, (body) => {
    expect(meaning(` ${body}`)).toEqual(meaning(body));
  });
  fc.assert(property, { seed: SEED, numRuns: 2000 });
});

const FORMS = [(event) => event, (event) => wrapped(event, {}), (payload) => ({ payload, schema: null }), flattened];

test("every row comes out of every form as it went in", () => {
  const name = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.constantFrom("__proto__", "constructor", "after", "payload", "0"),
  );
  const columns = fc.array(fc.tuple(name, fc.jsonValue({ maxDepth: 3, stringUnit: "binary" })), { maxLength: 6 });
  const property = fc.property(columns, fc.constantFrom(...FORMS), (more, form) => {
    const row = order("o1", "north", Object.fromEntries(more));
    const { image } = decodeBody(JSON.stringify(form(create("orders", row))));
    expect(JSON.stringify(JSON.parse(image))).toBe(JSON.stringify(row));
  });
  fc.assert(property, { seed: SEED, numRuns: 2000 });
});

test("every number keeps its value, however it is written", () => {
  const number = fc.oneof(
    fc.stringMatching(/^-?(0|[1-9]\d{0,24})(\.\d{1,24})?([eE][+-]?\d{1,3})?$/),
    fc.bigInt(2n ** 53n - 9n, 10n ** 16n + 9n).map(String),
    fc
      .tuple(fc.bigInt(10n ** 14n, 10n ** 17n), fc.integer({ min: 1, max: 14 }))
      .map(([digits, point]) => `${String(digits).slice(0, point)}.${String(digits).slice(point)}`),
  );
  const property = fc.property(number, fc.constantFrom(...FORMS), (text, form) => {
    const { image } = decodeBody(withDigits(form(create("orders", order("o1", "north", { value: [`#${text}`] })))));
    expect(comparableNumber(stringifyExact(parseExact(image).value[0]))).toBe(comparableNumber(text));
  });
  fc.assert(property, { seed: SEED, numRuns: 3000 });
});
