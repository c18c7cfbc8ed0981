import { createHmac } from "node:crypto";
import { describe, expect, test } from "vitest";
import { filterOf } from "../../src/policy/filter.js";
import { TOAST } from "../support/events.js";
import { configWith } from "../support/pipeline.js";

const hash_key = "a key of at least thirty-two characters";
const rulesWith = (policy: object, top: object = { hash_key }) =>
  configWith({ tables: { users: { key: "id", store: "store", ...policy } }, ...top }).tables.get("users");

function deliver(policy: object, row: object | string, shape: object[] | null = null, tenant = "t1") {
  const image = typeof row === "string" ? row : JSON.stringify(row);
  return filterOf(rulesWith(policy)).apply({ image, shape: shape && JSON.stringify(shape) }, tenant);
}

const columnsOf = (...args: Parameters<typeof deliver>) => Object.keys(JSON.parse(deliver(...args).image));

describe("by default", () => {
  test.each([
    ...[
      "password",
      "encrypted_password",
      "PASSWD",
      "clientSecret",
      "reset-token",
      "Tokens",
      "api_key",
      "APIKey",
      "apikey",
    ],
    ...["private key", "aws_secret_key", "AccessKey", "passwordHash", "password_digest"],
  ])("%s is withheld", (column) => {
    expect(deliver({}, { id: 1, [column]: "hunter2" })).toMatchObject({ image: '{"id":1}', withheld: [column] });
  });

  test.each(["token_count", "password_changed_at", "api_key_id", "secretary", "key", "hash"])(
    "%s is delivered",
    (column) => {
      expect(columnsOf({}, { id: 1, [column]: "x" })).toEqual(["id", column]);
    },
  );

  test("a name that JSON has escaped or spaced is still found", () => {
    expect(columnsOf({}, '{"id":1,"p\\u0061ssword":"x"}')).toEqual(["id"]);
    expect(columnsOf({}, '{ "id": 1, "token" : "x" }')).toEqual(["id"]);
  });

  test("with no type, text, lists and objects are withheld, and numbers and booleans are not", () => {
    const row = { id: 1, a_token: "x", b_tokens: ["x"], c_secret: { x: 1 }, max_tokens: 7, has_password: true };
    expect(columnsOf({}, row)).toEqual(["id", "max_tokens", "has_password"]);
  });

  test("a null with no type is left out, and not reported", () => {
    expect(deliver({}, { id: 1, max_tokens: null })).toMatchObject({ image: '{"id":1}', withheld: [] });
  });

  test("a type has the last word over a value", () => {
    const decimal = { type: "bytes", name: "org.apache.kafka.connect.data.Decimal", parameters: { scale: "2" } };
    const shape = [
      { field: "id", type: "int32" },
      { field: "spent_tokens", ...decimal },
      { field: "secret", type: "bytes" },
    ];
    const { image, shape: delivered } = deliver({}, { id: 1, spent_tokens: "AQ==", secret: "AQ==" }, shape);
    expect(JSON.parse(image)).toEqual({ id: 1, spent_tokens: "AQ==" });
    expect(JSON.parse(delivered)).toEqual(shape.slice(0, 2));
    expect(columnsOf({ columns: { spent_tokens: "bigint" } }, { id: 1, spent_tokens: "12" })).toContain("spent_tokens");
  });

  test.each([{ key: "token" }, { allow: ["token"] }, { include: ["token"] }, { hash: ["token"] }])(
    "%j lets it through",
    (policy) => {
      expect(columnsOf(policy, { id: 1, token: "x" })).toContain("token");
    },
  );
});

test("include keeps the key and the hashed columns, and reports the rest", () => {
  const { image, withheld } = deliver({ include: ["name"], hash: "email" }, { id: 1, name: "a", email: "b", added: 2 });
  expect(Object.keys(JSON.parse(image))).toEqual(["id", "name", "email"]);
  expect(withheld).toEqual(["added"]);
});

test("exclude and hash match a name in any case, and include does not", () => {
  expect(columnsOf({ exclude: ["Margin "] }, { id: 1, margin: 3 })).toEqual(["id"]);
  expect(deliver({ hash: ["EMAIL"] }, { id: 1, email: "a@b" }).image).not.toContain("a@b");
  expect(columnsOf({ include: ["Name"] }, { id: 1, name: "a" })).toEqual(["id"]);
});

test("the other columns keep every digit, and odd names", () => {
  const rest = '"big":12345678901234567890.123,"__proto__":1,"a\\"b":[1e400]';
  expect(deliver({ exclude: ["x"] }, `{"id":1,"x":2,${rest}}`).image).toBe(`{"id":1,${rest}}`);
});

test("a hash is the documented one, and a null or a placeholder is not hashed", () => {
  const hmac = (key: string | Buffer, text: string) => createHmac("sha256", key).update(text).digest();
  const hash = (text: string) => hmac(hmac(hmac(hash_key, "tenant-cdc"), "t1"), text).toString("hex");
  const row = { id: 1, a: "é@b", b: 42, c: null, d: [TOAST] };
  const { image } = deliver({ hash: ["a", "b", "c", "d"] }, row);
  expect(JSON.parse(image)).toEqual({ id: 1, a: hash("é@b"), b: hash("42"), c: null, d: TOAST });
  expect(deliver({ hash: ["a"] }, row, null, "t2").image).not.toContain(hash("é@b"));
});

test.each([
  [{ exclude: ["id"] }, /exclude: "id" is part of the key/],
  [{ hash: ["ID"] }, /hash: "ID" is part of the key/],
  [{ exclude: ["a"], include: ["a"] }, /"a" is also under exclude/],
  [{ hash: ["a"], allow: ["a"] }, /"a" is also under hash/],
  [{ include: ["a"], allow: ["token"] }, /"token" is not under include/],
  [{ exclude: "a, b" }, /one name with a comma/],
  [{ exclude: [] }, /a column name, or a list|Too small/],
])("%j is refused", (policy, message) => {
  expect(() => rulesWith(policy)).toThrow(message);
});

test("hash needs a long key, which no error shows", () => {
  expect(() => rulesWith({ hash: ["a"] }, {})).toThrow(/needs a key to hash with/);
  expect(() => rulesWith({ hash: ["a"] }, { hash_key: "too-short" })).toThrow(
    /^(?!.*too-short).*at least 32 characters/s,
  );
});

test("a history may not take the name of a table", () => {
  const tables = { a: { key: "id", store: "s", history: true }, A_history: { key: "id", store: "s" } };
  expect(() => configWith({ tables })).toThrow(/a second table named A_history/);
});
