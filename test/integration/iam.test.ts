import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, chownSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Signer } from "@aws-sdk/rds-signer";
import pg from "pg";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { postgresLogin } from "../../src/base/postgres-login.js";
import { withReader } from "../../src/init/read-catalog.js";
import { readQueries } from "../../src/registry/query/read.js";
import { JobQueues } from "../../src/run/job-queues.js";
import { readMeta } from "../../src/state/meta.js";
import { openState } from "../../src/state/open.js";
import { Connection, urlFor } from "../../src/warehouse/server/connection.js";
import { startMariadb } from "../servers/mariadb.js";
import { startPostgres } from "../servers/postgres.js";
import { silent } from "../support/pipeline.js";
import { MAIN, workspace } from "../support/workspace.js";

const folder = mkdtempSync(join(tmpdir(), "tenant-cdc-tls-"));
const [cert, key] = [join(folder, "cert.pem"), join(folder, "key.pem")];
let postgres: Awaited<ReturnType<typeof startPostgres>>;
let mariadb: Awaited<ReturnType<typeof startMariadb>>;

beforeAll(async () => {
  const subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"];
  const files = ["-keyout", key, "-out", cert];
  execFileSync("openssl", ["req", "-x509", "-newkey", "rsa:2048", "-nodes", ...subject, ...files], { stdio: "ignore" });
  chmodSync(folder, 0o755);
  if (statSync(key).uid === 0) chownSync(key, Number(execFileSync("id", ["-u", "postgres"], { encoding: "utf8" })), 0);
  [postgres, mariadb] = await Promise.all([
    startPostgres({ fsync: "off", ssl: "on", ssl_cert_file: cert, ssl_key_file: key }),
    startMariadb([`--ssl-cert=${cert}`, `--ssl-key=${key}`]),
  ]);
  await postgres.query("create user app superuser");
});
afterAll(async () => {
  await Promise.all([postgres?.stop(), mariadb?.stop()]);
  rmSync(folder, { recursive: true, force: true });
});
afterEach(() => vi.useRealTimers());

const registryRows = async (url: string) => {
  const tenants = "select 't' as tenant_id, 'd' as tenant_database";
  return (await readQueries({ url, tenants, every: 1000, timeout: 10_000 })).tenants.lines.length;
};

describe("RDS", () => {
  const REFUSED = /Allow rds-db:connect as app/;
  const url = (tls = `&sslrootcert=${cert}`) =>
    `postgres://app@127.0.0.1:${postgres.port}/postgres?auth=aws-iam&region=eu-west-1${tls}`;

  /** A token depends on the second that it is signed in. So the clock stops, and the server demands that second's. */
  function tokenAt(time: number, port: number) {
    vi.useFakeTimers({ toFake: ["Date"], now: time });
    const credentials = { accessKeyId: "test", secretAccessKey: "test" };
    return new Signer({
      hostname: "127.0.0.1",
      port,
      username: "app",
      region: "eu-west-1",
      credentials,
    }).getAuthToken();
  }
  const demandToken = async (time = Date.now()) =>
    postgres.query(`alter user app password '${await tokenAt(time, postgres.port)}'`);

  test("each connection that one setting makes has a fresh token, and TLS", async () => {
    const settings = postgresLogin(url());
    for (const replication of [undefined, "database"]) {
      await demandToken(Date.now() + 3_600_000);
      const client = new pg.Client({ ...settings, replication });
      await client.connect();
      const { rows } = await client.query("select ssl from pg_stat_ssl where pid = pg_backend_pid()");
      await client.end();
      expect(rows).toEqual([{ ssl: true }]);
    }
  });

  const uses = {
    state: async () => {
      const state = await openState({ data_dir: folder, state: url() });
      return (await readMeta(state).finally(() => state.close())).revision === 0;
    },
    warehouse: async () => {
      const connection = await Connection.open(urlFor(url(), "template1"), 10_000);
      return (await connection.rows("select current_user").finally(() => connection.close()))[0][0] === "app";
    },
    registry: async () => (await registryRows(url())) === 1,
    "--from": () => withReader(url(), async ({ server }) => server.sslMode === "verify-full"),
  };

  test.each(Object.keys(uses))("%s logs in, and names the permission if it is refused", async (name) => {
    await demandToken();
    expect(await uses[name]()).toBe(true);
    await postgres.query("alter user app password 'another'");
    const error = await uses[name]().catch((thrown) => thrown);
    expect(error.message).toMatch(REFUSED);
    expect(error.message).not.toContain("X-Amz");
  });

  test("the job queue logs in", async () => {
    await demandToken();
    const queues = await JobQueues.open(url(), 1, silent);
    const queue = queues.queue("test");
    await queue.add(["t"]);
    const job = await queue.take();
    await job.finish();
    await queue.close().finally(() => queues.close());
    expect(job.subject).toBe("t");
  });

  test("a tenant's reader logs in by its password, over the same TLS", async () => {
    await postgres.query("create user reader password 'own'");
    const connection = await Connection.open(url(), 10_000, [], { user: "reader", password: "own" });
    const rows = await connection.rows("select current_user, ssl from pg_stat_ssl where pid = pg_backend_pid()");
    await connection.close();
    expect(rows).toEqual([["reader", "t"]]);
  });

  test("an unknown certificate is refused, unless the URL says otherwise", async () => {
    await demandToken();
    await expect(registryRows(url(""))).rejects.toThrow(/self-signed certificate/);
    expect(await registryRows(url("&sslmode=no-verify"))).toBe(1);
  });

  test("MariaDB gets the token, over verified TLS", async () => {
    const token = await tokenAt(Date.now(), mariadb.port);
    await mariadb.query(`create user app@'127.0.0.1' identified by '${token}' require ssl`);
    const unverified = `mysql://app@127.0.0.1:${mariadb.port}/?auth=aws-iam&region=eu-west-1`;
    const verified = `${unverified}&ssl-ca=${cert}`;
    expect(await registryRows(verified)).toBe(1);
    expect(await withReader(verified, async ({ server }) => server.sslMode)).toBe("verify_identity");
    await expect(registryRows(unverified)).rejects.toThrow(/self-signed certificate/);
    vi.setSystemTime(Date.now() + 1000);
    await expect(registryRows(verified)).rejects.toThrow(REFUSED);
    await expect(withReader(verified, async () => {})).rejects.toThrow(REFUSED);
  });

  test("with no AWS credentials, a command says so and ends at once", { timeout: 20_000 }, async () => {
    const space = workspace({ state: url() });
    const none = space.path("none");
    const env = {
      AWS_ACCESS_KEY_ID: "",
      AWS_SHARED_CREDENTIALS_FILE: none,
      AWS_CONFIG_FILE: none,
      AWS_WEB_IDENTITY_TOKEN_FILE: "",
    };
    const { code, stderr } = await space.spawn(process.execPath, [MAIN, "status"], env).ended;
    expect(stderr).toMatch(/cannot make an IAM token for RDS: .*Give the process an IAM role/);
    expect(code).toBe(1);
  });
});

describe("Redshift", () => {
  const asked = [];
  let denies = false;
  /** Stands in for both APIs. Each answer sets a new password, so an earlier one no longer works. */
  const api = createServer(async (request, response) => {
    const body = await text(request);
    const target = request.headers["x-amz-target"];
    const input = target ? { Action: target, ...JSON.parse(body) } : Object.fromEntries(new URLSearchParams(body));
    asked.push({ ...input, region: request.headers.authorization.split("/")[2] });
    if (denies) {
      const xml = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>no</Message></Error></ErrorResponse>";
      response.writeHead(403).end(target ? JSON.stringify({ __type: "AccessDeniedException", message: "no" }) : xml);
      return;
    }
    const [dbUser, dbPassword] = [input.DbUser ? `IAM:${input.DbUser}` : "IAMR:role", randomUUID()];
    await postgres.query(`alter user "${dbUser}" password '${dbPassword}'`);
    const login = `<DbUser>${dbUser}</DbUser><DbPassword>${dbPassword}</DbPassword>`;
    const xml = `<${input.Action}Response><${input.Action}Result>${login}</${input.Action}Result></${input.Action}Response>`;
    response.end(target ? JSON.stringify({ dbUser, dbPassword }) : xml);
  });
  beforeAll(async () => {
    await once(api.listen(0, "127.0.0.1"), "listening");
    vi.stubEnv("AWS_ENDPOINT_URL", `http://127.0.0.1:${api.address().port}`);
    await postgres.query('create user "IAM:loader"; create user "IAMR:role"');
  });
  afterAll(() => {
    vi.unstubAllEnvs();
    api.close().closeAllConnections();
  });

  test.each([
    ["redshift:GetClusterCredentials", "loader@", "cluster=main", "IAM:loader", { ClusterIdentifier: "main" }],
    ["redshift:GetClusterCredentialsWithIAM", "", "cluster=main", "IAMR:role", { ClusterIdentifier: "main" }],
    ["redshift-serverless:GetCredentials", "", "workgroup=team", "IAMR:role", { workgroupName: "team" }],
  ])(
    "%s gives each connection its login, and is named if it is denied",
    async (permission, user, which, role, input) => {
      const url = `redshift://${user}127.0.0.1:${postgres.port}/dev?auth=aws-iam&region=eu-west-1&${which}&sslrootcert=${cert}`;
      const open = () => Connection.open(urlFor(url, "postgres"), 10_000);
      [asked.length, denies] = [0, false];
      for (let count = 0; count < 2; count++) {
        const connection = await open();
        expect(await connection.rows("select current_user").finally(() => connection.close())).toEqual([[role]]);
      }
      const call = { ...input, region: "eu-west-1", Action: expect.stringMatching(`${permission.split(":")[1]}$`) };
      expect(asked).toMatchObject([call, call]);
      denies = true;
      await expect(open()).rejects.toThrow(`Allow ${permission} for these credentials`);
    },
  );
});
