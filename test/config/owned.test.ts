import { expect, it } from "vitest";
import { parseConfig } from "../../src/config/config.js";
import { bucketSettings, ownedServerConfig, ownedWarehouseSettings } from "../../src/config/owned.js";

// Nothing here connects: the URLs are only parsed.
const settings = ownedWarehouseSettings.parse({ secret: "env:URL" });
const GOOD = "postgres://me:hunter2@127.0.0.1:5433/dw";

it("confines a customer's warehouse to a schema and one connection, over verified TLS unless it says otherwise", () => {
  expect(ownedServerConfig(settings, `${GOOD}#x`)).toMatchObject({
    url: `${GOOD}?sslmode=verify-full`,
    isolation: "schema",
    max_connections: 1,
  });
  expect(ownedServerConfig(settings, `${GOOD}?sslmode=require`).url).toBe(`${GOOD}?sslmode=no-verify`);
});

it.each([
  ...[
    "sslrootcert=ca.pem",
    "sslkey=k.pem",
    "ssl%63ert=c.pem",
    "auth=aws-iam",
    "host=/tmp/none",
    "options=x",
    "sslmode=x",
  ].map((parameter) => `${GOOD}?${parameter}`),
  "postgres://hunter2@127.0.0.1/dw",
  "postgres://:hunter2@127.0.0.1/dw",
  "postgres://me:hunter2@%2Ftmp%2Fnone/dw",
  "postgres://me:hunter2@127.0.0.1",
  "socket://me:hunter2@127.0.0.1/dw",
  "hunter2",
])("refuses %s, and does not quote it", (url) => {
  expect(() => ownedServerConfig(settings, url)).toThrow(/^The secret env:URL (?!.*hunter2)/);
});

it("takes a reference, and never a secret, nor a bucket that our own credentials would sign for", () => {
  for (const secret of [GOOD, "file:relative", "env:A B"])
    expect(ownedWarehouseSettings.safeParse({ secret }).success).toBe(false);
  const bucket = { url: "s3://theirs/x", region: "us-east-1", secret: "aws:key" };
  expect(bucketSettings.safeParse(bucket).success).toBe(true);
  for (const change of [
    { secret: undefined },
    { region: "x/" },
    { endpoint: "http://127.0.0.1" },
    { url: "s3://theirs/../x" },
  ]) {
    expect(bucketSettings.safeParse({ ...bucket, ...change }).success).toBe(false);
  }
});

it("sets aside a warehouse whose variable is unset, unless an alias uses that elsewhere", () => {
  const text = `sources: { kds: { type: file, path: events } }
tables: { orders: { key: id, store: store } }
warehouses:
  default: { type: duckdb }
  west: { type: postgres, url: &url "\${WEST_URL}" }
`;
  expect([...parseConfig(text, "c.yaml", {}).warehouses.values()]).toMatchObject([
    { type: "duckdb" },
    { type: "unset", cause: "c.yaml:5: the environment has no WEST_URL. Set it." },
  ]);
  expect(() => parseConfig(`${text}data_dir: *url`, "c.yaml", {})).toThrow("the environment has no WEST_URL");
});
