import { expect, test } from "vitest";
import { iamLoginOf } from "../../src/base/iam-login.js";
import { mysqlLogin } from "../../src/base/mysql-login.js";
import { postgresLogin } from "../../src/base/postgres-login.js";
import { configWith } from "../support/pipeline.js";

const RDS = "app.abc123.eu-west-2.rds.amazonaws.com";
const CLUSTER = "main.abc123.us-gov-west-1.redshift.amazonaws.com";
const WORKGROUP = "team.123456789012.us-east-2.redshift-serverless.amazonaws.com";

test.each([
  [`me@${RDS}/db?auth=aws-iam`, { service: "rds", region: "eu-west-2", user: "me" }],
  ["me@app.abc.rds.cn-north-1.amazonaws.com.cn/db?auth=aws-iam", { service: "rds", region: "cn-north-1" }],
  ["me@db.example.com/db?auth=aws-iam", { service: "rds", region: undefined }],
  [`me@${CLUSTER}/dev?auth=aws-iam`, { service: "redshift", name: "main", region: "us-gov-west-1" }],
  [`${WORKGROUP}/dev?auth=aws-iam`, { service: "redshift-serverless", name: "team", region: "us-east-2" }],
  [`${CLUSTER}/dev?auth=aws-iam&cluster=other&region=eu-west-1`, { name: "other", region: "eu-west-1", user: "" }],
])("%s names its login", (url, login) => {
  expect(iamLoginOf(`postgres://${url}`)).toMatchObject(login);
});

test("a host of RDS is verified against the authorities of RDS, with or without sslmode", async () => {
  const verified = { rejectUnauthorized: true, ca: expect.arrayContaining([expect.stringContaining("CERTIFICATE")]) };
  for (const more of ["", "&sslmode=verify-full", "&ssl=true"])
    expect(postgresLogin(`postgres://me@${RDS}/db?auth=aws-iam${more}`).ssl).toEqual(verified);
  expect(await mysqlLogin(new URL(`mysql://me@${RDS}/db?auth=aws-iam`))).toMatchObject({
    ssl: { ...verified, verifyIdentity: true },
    enableCleartextPlugin: true,
    password: expect.stringMatching(/^app\..*:3306\/\?Action=connect&DBUser=me&.*eu-west-2%2Frds-db/),
  });
});

const redshift = (url) => ({ warehouses: { default: { type: "redshift", iam_role: "default", url } } });

test.each([
  [{ state: `postgres://me@${RDS}/db?auth=iam` }, /state: auth can only be aws-iam/],
  [{ state: `postgres://me:xyzzy@${RDS}/db?auth=aws-iam` }, /^(?!.*xyzzy).*the password comes from AWS/],
  [{ state: `postgres://${RDS}/db?auth=aws-iam` }, /needs the database user/],
  [{ state: `postgres://me@${CLUSTER}/db?auth=aws-iam` }, /only a warehouse of the type redshift/],
  [redshift("redshift://dw.example.com/dev?auth=aws-iam"), /Add &cluster=NAME or &workgroup=NAME/],
  [redshift(`redshift://me@${WORKGROUP}/dev?auth=aws-iam`), /Take the user out/],
  [redshift("redshift://dw/dev?auth=aws-iam&cluster=a&workgroup=b"), /both cluster and workgroup/],
])("%j is refused", (settings, cause) => {
  expect(() => configWith(settings)).toThrow(cause);
});
