import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { expectRefusal } from "../../cli/support.js";
import { Random } from "../../simulation/random.js";
import { MAIN, type Workspace, workspace } from "../../support/workspace.js";
import { expectExact } from "./exact.js";
import { Stream, TENANT_BY_STORE } from "./stream.js";

/** A data folder that can be made to fill up: a small file system where mounting is permitted, else a limit on files. */
function smallDisk(space: Workspace) {
  const data = space.path("data");
  mkdirSync(data);
  if (process.env.CRASH_NO_MOUNT || spawnSync("mount", ["-t", "tmpfs", "tmpfs", data]).status !== 0) {
    return {
      message: /too large|I\/O error|disk is full/i,
      run: (kilobytes: number) =>
        space.spawn("bash", ["-c", `ulimit -f ${kilobytes}; exec "$@"`, "-", process.execPath, MAIN, "run", "--once"])
          .ended,
    };
  }
  onTestFinished(() => void execFileSync("umount", ["--lazy", data]));
  const resize = (size: string) => execFileSync("mount", ["-o", `remount,size=${size}`, data]);
  return {
    message: /error: The disk is full, so the run stopped. Nothing is lost/,
    run: (kilobytes: number) => {
      resize(`${kilobytes}k`);
      return space.cli("run", "--once").finally(() => resize("1g"));
    },
  };
}

test("a disk that fills up stops the run with a clear error, and a later run completes it", async () => {
  const space = workspace({ window: { events: 500 } });
  const disk = smallDisk(space);
  await space.map(TENANT_BY_STORE);
  const stream = new Stream(new Random(1));
  space.append(stream.take(8000));

  // Each run has more room than the last, so the disk fills at another step.
  let stops = 0;
  for (let kilobytes = 600; ; kilobytes = Math.round(kilobytes * 1.25)) {
    const result = await disk.run(kilobytes);
    if (result.code === 0) break;
    expectRefusal(result, 1, disk.message);
    expect(++stops).toBeLessThan(30);
  }
  expect(stops).toBeGreaterThan(2);
  await expectExact(space, stream);
});
