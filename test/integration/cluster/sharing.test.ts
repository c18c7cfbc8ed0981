import { expect, it } from "vitest";
import { readSources } from "../../../src/state/sources.js";
import { until } from "../../servers/process.js";
import { Cluster, type Machine, useServers } from "./cluster.js";

const FAILOVER_MS = 30_000;
const servers = useServers();

it("shares six sources evenly as processes come and go, and moves none without need", async () => {
  const cluster = await Cluster.create(servers, { tenants: { default: ["t1", "t2"] } });
  const { kds } = cluster.settings("any").sources;
  cluster.desk.write("quiet.jsonl", "");
  const quiet = { type: "file", path: cluster.desk.path("quiet.jsonl") };
  // The busy one comes last by name, so it is the first to be handed over.
  const start = () => cluster.start([], { sources: { a: quiet, b: quiet, c: quiet, d: quiet, e: quiet, kds } });
  const settled = (each: number, ...machines: Machine[]) =>
    until(`${each} sources each`, async () => {
      const pids = (await readSources(cluster.state)).map(({ router }) => Number(router?.split(":")[1]));
      return machines.every(({ pid }) => pids.filter((one) => one === pid).length === each);
    });
  const starts = () => cluster.machines.map(({ output }) => output.stderr.split('"msg":"routing"').length - 1);
  const expectStarts = async (counts: number[]) => {
    await cluster.loadsGoOn();
    expect(starts()).toEqual(counts);
  };
  cluster.flow();

  const first = await start();
  await settled(6, first);
  const second = await start();
  await settled(3, first, second);
  const third = await start();
  await settled(2, first, second, third);
  await expectStarts([6, 3, 2]);

  const lostAt = Date.now();
  first.signal("SIGKILL");
  second.signal("SIGSTOP");
  await settled(6, third);
  expect(Date.now() - lostAt).toBeLessThan(FAILOVER_MS);
  await expectStarts([6, 3, 6]);

  second.signal("SIGCONT");
  await settled(3, second, third);
  await cluster.expectExact();
  expect(starts()).toEqual([6, 6, 6]);
  await cluster.expectCleanStop(first);
});
