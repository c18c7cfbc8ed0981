import pg from "pg";
import { from as copyFrom } from "pg-copy-streams";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { createLog } from "../../../src/base/log.js";
import { sqsSource } from "../../../src/config/sqs-source.js";
import { type JobQueue, JobQueues } from "../../../src/run/job-queues.js";
import { openSource } from "../../../src/source/open.js";
import { sendToQueue } from "../../../src/source/sqs/send.js";
import { openInbox, removeFromInbox } from "../../../src/state/inbox.js";
import { nextRevision, readMeta } from "../../../src/state/meta.js";
import { openState } from "../../../src/state/open.js";
import { clientConfig } from "../../../src/state/postgres.js";
import { addSource, readTurn, takeSource } from "../../../src/state/sources.js";
import { startPostgres } from "../../servers/postgres.js";
import { until } from "../../servers/process.js";
import { startSqs } from "../../servers/sqs.js";
import { startTcpProxy } from "../../servers/tcp-proxy.js";
import { sourceContract } from "../../source/contract.js";
import { opened, stateContract, withSources } from "../../state/contract.js";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
let sqs: Awaited<ReturnType<typeof startSqs>>;
beforeAll(async () => {
  postgres = await startPostgres({ fsync: "off" });
  sqs = await startSqs();
});
afterAll(async () => {
  await sqs?.stop();
  await postgres?.stop();
});

const at = (state: string) => ({ data_dir: "unused", state });
const create = async () => at(await postgres.createDatabase());

stateContract("PostgreSQL", create);

sourceContract("the SQS source, with its inbox in PostgreSQL,", async () => {
  const [queue, state] = [await sqs.createQueue(), await opened(await create())];
  return {
    publish: async (bodies) => void (await sendToQueue(queue, bodies)),
    open: (context) => openSource(sqsSource.parse({ type: "sqs", ...queue }), context),
    inbox: { ...openInbox(state, 0), consume: (ids) => removeFromInbox(state, ids) },
    noEmoji: true,
  };
});

it("gives a job to one of those that ask, and to another only once it is finished", async () => {
  const queues = await JobQueues.open((await create()).state, 2, createLog("silent"));
  const askers = [1, 2, 3, 4].map(() => queues.queue("route-kds"));
  onTestFinished(() => Promise.all(askers.map((queue) => queue.close())).then(() => queues.close()));
  const ask = (queue: JobQueue) => queue.add(["kds"]).then(() => queue.take());
  const taken = (await Promise.all(askers.map(ask))).filter(Boolean);
  expect(taken).toHaveLength(1);
  expect([await taken[0].renew(), await ask(askers[0])]).toEqual([true, undefined]);
  await taken[0].finish();
  const next = await ask(askers[0]);
  expect([next.subject, await taken[0].renew()]).toEqual(["kds", false]);
  await next.finish();
});

it("takes a source from a router that stopped halfway through a COPY", async () => {
  const location = await create();
  const state = await withSources(await opened(location), "kds");
  const frozen = new pg.Client(clientConfig(location.state, ["search_path=tenant_cdc", "statement_timeout=1s"]));
  await frozen.on("error", () => {}).connect();
  onTestFinished(() => frozen.end());
  await frozen.query("begin; update sources set turn = turn + 1");
  frozen
    .query(copyFrom("copy audit (at, actor, action, detail) from stdin"))
    .on("error", () => {})
    .write("1\t");
  await takeSource(state, "kds", "standby");
  expect(await readTurn(state, 0, "standby")).toBe(1);
}, 60_000);

it("does not call a transaction committed that the server rolled back", async () => {
  const state = await withSources(await opened(await create()), "kds");
  const work = (sql) => nextRevision(sql).then(() => addSource(sql, "kds", "{}").catch(() => {}));
  await expect(state.transaction(work)).rejects.toThrow("rolled back");
});

it("fails a transaction that a restart cuts, and then goes on", async () => {
  const state = await opened(await create());
  await expect(state.transaction((sql) => nextRevision(sql).then(postgres.restart))).rejects.toThrow();
  expect((await until("the state", () => readMeta(state))).revision).toBe(0);
});

it("keeps its own settings beside the options of the URL", async () => {
  const location = at(`${await postgres.createDatabase()}?options=-c%20work_mem%3D7MB&sslmode=disable`);
  await opened(location);
  const settings = "select current_setting('work_mem'), current_schema()";
  expect(await (await opened(location)).tuples(settings)).toEqual([["7MB", "tenant_cdc"]]);
});

it("needs no more than a database of its own, and names the cause of a refusal without the password", async () => {
  await postgres.query("create user plain password 'plain-secret'");
  await postgres.query("create database owned owner plain");
  const url = (database, password = "plain-secret") =>
    at(`postgres://plain:${password}@127.0.0.1:${postgres.port}/${database}`);
  await (await opened(url("owned"))).compact();
  for (const [location, cause] of [
    [url("postgres"), "permission denied"],
    [url("absent"), "does not exist"],
    [url("owned", "wrong-secret"), "password authentication failed"],
  ] as const) {
    const { message } = await openState(location).then(null, (error) => error);
    expect(message).toContain(cause);
    expect(message).not.toContain("secret");
  }
});

it("refuses a database whose encoding would not hold every row", async () => {
  await postgres.query("create database latin encoding 'LATIN1' template template0");
  await expect(openState(at(postgres.url("latin")))).rejects.toThrow(/LATIN1.*UTF8/);
});

async function behindProxy() {
  const proxy = await startTcpProxy(postgres.port);
  onTestFinished(() => proxy.stop());
  const url = Object.assign(new URL(await postgres.createDatabase()), { port: proxy.port });
  return { proxy, state: await openState(at(url.href)) };
}

it("cuts a connection that has gone silent, but not one whose statement is slow", async () => {
  const { proxy, state } = await behindProxy();
  onTestFinished(() => state.close());
  const stalled = proxy.stallAfter(/last to arrive/);
  const silent = state.transaction(async (sql) => {
    // The server must not end it, as it could not if the network were gone.
    await sql.all("select set_config('idle_in_transaction_session_timeout', '0', true), 'last to arrive'");
    await sql.all("select 1");
  });
  await stalled;
  const slow = state.tuples("select 1 from pg_sleep(22)");
  await expect(silent).rejects.toThrow("went silent");
  expect(await slow).toEqual([[1]]);
});

it("closes while a call hangs", async () => {
  const { proxy, state } = await behindProxy();
  const sent = proxy.stallAfter(/pg_sleep/);
  const hanging = expect(state.all("select pg_sleep(600)")).rejects.toThrow("went silent");
  await sent;
  await state.close();
  await hanging;
});

it("gives the planner no samples of values, which an erasure would leave", async () => {
  const state = await opened(await create());
  const insert =
    "insert into source_rows (id, scope_id, key_hash, row_key, image, held_image) values (?, 1, 1, ?, ?, ?)";
  for (const id of [1, 2, 3]) await state.run(insert, [id, "secret", "secret", "secret"]);
  await state.run("analyze source_rows");
  const samples = await state.tuples("select most_common_vals::text from pg_stats where tablename = 'source_rows'");
  expect(samples).toContainEqual(["{1}"]);
  expect(samples.join()).not.toContain("secret");
});
