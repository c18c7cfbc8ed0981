import { chmodSync, mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { FatalError, UsageError } from "../../../src/base/errors.js";
import { openSource } from "../../../src/source/open.js";
import { Consumer } from "../contract.js";
import { eventFolder } from "./folder.js";

/** Three files that are read and committed. */
async function finished() {
  const events = await eventFolder({ b: "[1]\n", c: "[2]\n", d: "[3]\n" });
  await events.read();
  // Change times move in ticks of a few milliseconds.
  await sleep(20);
  return events;
}

it("reads files in name order, links too, and skips hidden and temporary files and sub-folders", async () => {
  const skipped = [".hidden", "a.tmp", "a.jsonl~", "a.PART", "#a#", "~$a", "Thumbs.db"].map((name) => [name, "0\n"]);
  const events = await eventFolder({ ...Object.fromEntries(skipped), 9: "[9]\n", 10: "[10]\n", 11: "", a: "{}" });
  mkdirSync(events.path("sub"));
  events.write("sub/x", "[0]\n");
  symlinkSync(events.path("sub/x"), events.path("link"));
  expect(await events.read({ restart: true })).toEqual(["10:1 [10]", "9:1 [9]", "a:1 {}", "link:1 [0]"]);
  expect(events.warnings).toEqual([expect.stringMatching(/sub-folders are not read/)]);
});

it("stops at old files that a link or another folder brings, though they are fewer than those it read", async () => {
  const older = await eventFolder({ a: "[0]\n" });
  const [linked, swapped] = [await finished(), await finished()];
  for (const name of ["b", "c"]) rmSync(linked.path(name));
  symlinkSync(older.path("a"), linked.path("a"));
  await expect(linked.read({ restart: true })).rejects.toThrow(/\/a is new.*comes before d/);

  rmSync(swapped.path(""), { recursive: true });
  renameSync(older.path(""), swapped.path(""));
  await expect(swapped.read({ restart: true })).rejects.toThrow(/\/a is new.*comes before d/);
});

describe.each([
  ["while it runs", false],
  ["between runs", true],
])("%s", (_, restart) => {
  it.each([
    ["replaced", "d", "[4]\n[5]\n", /d was replaced, shortened or edited/],
    ["rewritten at the same size", "d", "[4]\n", /d was replaced/],
    ["shortened", "d", "", /d was replaced/],
    ["added with an earlier name", "a", "[0]\n", /\/a is new.*comes before d/],
    ["added to after it was finished", "b", "[1]\n[9]\n", /\/b .*(has grown|has changed)/],
    ["rewritten after it was finished", "b", "[9]\n", /\/b .*(was replaced|has changed)/],
  ])("stops at a file that is %s, and reads it once it is renamed", async (_, name, content, cause) => {
    const events = await finished();
    events.write(name, content);
    const error = await events.read({ restart }).catch((error) => error);
    expect(error).toBeInstanceOf(FatalError);
    expect(error.message).toMatch(cause);
    renameSync(events.path(name), events.path("e"));
    const lines = content.split("\n").filter(Boolean);
    expect(await events.read({ restart: true })).toEqual(lines.map((line, index) => `e:${index + 1} ${line}`));
  });

  it("notices an earlier name even among deletions", async () => {
    const events = await finished();
    events.remove("b", "c");
    events.write("a", "[0]\n");
    await expect(events.read({ restart })).rejects.toThrow(/\/a is new/);
  });

  it.each([[["b"]], [["c"]], [["d"]], [["b", "c", "d"]]])("lets the finished files %j be deleted", async (names) => {
    const events = await finished();
    events.remove(...names);
    expect(await events.read({ restart })).toEqual([]);
    events.write("e", "[4]\n");
    expect(await events.read({ restart })).toEqual(["e:1 [4]"]);
    expect(await events.read({ restart: true })).toEqual([]);
    expect(events.warnings).toEqual([]);
  });

  it("accepts copies of the same files, and a longer copy of the last", async () => {
    const events = await finished();
    chmodSync(events.path("b"), 0o400);
    for (const [name, content] of Object.entries({ c: "[2]\n", d: "[3]\n[4]\n" })) {
      events.write(".copy", content);
      renameSync(events.path(".copy"), events.path(name));
    }
    expect(await events.read({ restart })).toEqual(["d:2 [4]"]);
  });
});

it("warns of a file that was deleted before its end was committed", async () => {
  const events = await eventFolder({ a: "[1]\n[2]\n", b: "[3]\n" });
  await events.consumer.commit((await events.consumer.drain()).slice(0, 1));
  events.remove("a");
  expect(await events.read({ restart: true })).toEqual(["b:1 [3]"]);
  expect(events.warnings).toEqual([expect.stringMatching(/"file":"a","line":2.*removed/)]);
});

it("keeps a small cursor over thousands of files, and still sees one that comes late", async () => {
  const names = Array.from({ length: 2000 }, (_, index) => `${10_000 + index * 2}`);
  const events = await eventFolder(Object.fromEntries(names.map((name) => [name, "{}\n"])));
  expect(await events.read()).toEqual(names.map((name) => `${name}:1 {}`));
  expect(events.consumer.cursor?.length).toBeLessThan(300);
  events.write("10001", "{}\n");
  await expect(events.consumer.take(1)).rejects.toThrow(/10001 is new/);
});

it("refuses a missing path, and the cursor of another type of source", async () => {
  const { path, consumer } = await eventFolder();
  const missing = new Consumer((context) => openSource({ type: "file", path: path("absent") }, context));
  await expect(missing.restart()).rejects.toThrow(UsageError);
  await expect(missing.restart()).rejects.toThrow(/absent: there is no such file or folder.*sources.kds.path/);
  consumer.cursor = '{"version":1,"offsets":{}}';
  await expect(consumer.restart()).rejects.toThrow(/another type of source/);
});
