import { describe, expect, test, vi } from "vitest";
import { FAILING_MS, HealthWatch } from "../../src/http/health.js";
import { Reading } from "../../src/http/reading.js";
import { SILENT_MS } from "../../src/operations/concerns.js";

const NOW = 10_000_000;
const source = (more) => ({ source: "kds", role: "routing", polledAt: NOW, error: null, reportedAt: NOW, ...more });
const pulseOf = (one, more = {}) => ({
  startedAt: 0,
  sources: new Map([["kds", source(one)]]),
  loader: null,
  stopping: false,
  ...more,
});

describe("health", () => {
  test.each([
    ["polls", {}, "ok", true, true],
    ["is in a long commit", { polledAt: NOW - 150_000, reportedAt: NOW - 150_000 }, "ok", true, true],
    ["has stopped polling", { polledAt: NOW - SILENT_MS - 1 }, "stalled", false, false],
    ["has never polled", { polledAt: null }, "stalled", false, false],
    ["is on standby", { role: "standby", polledAt: null }, "standby", true, true],
    ["is on standby in a hung thread", { role: "standby", reportedAt: NOW - SILENT_MS - 1 }, "stalled", false, false],
    ["has just failed", { role: "standby", error: "down", polledAt: NOW - 1000 }, "failing", true, false],
    ["keeps failing", { role: "standby", error: "down", polledAt: NOW - FAILING_MS - 1 }, "stalled", false, false],
    ["has stopped for good", { role: "stopped", error: "replaced" }, "stopped", false, false],
    ["has finished", { role: "stopped", polledAt: 1, reportedAt: 1 }, "ok", true, true],
  ])("of a source that %s", (_what, one, condition, healthy, ready) => {
    expect(new HealthWatch(pulseOf(one)).read(NOW)).toMatchObject({ sources: { kds: condition }, healthy, ready });
  });

  test("of a process that has not yet tried its source is not ready", () => {
    const pulse = pulseOf({ role: "starting", polledAt: null }, { startedAt: NOW });
    expect(new HealthWatch(pulse).read(NOW)).toMatchObject({
      sources: { kds: "starting" },
      healthy: true,
      ready: false,
    });
  });

  test("gives a standby that takes over the time to connect", () => {
    const pulse = pulseOf({ role: "standby", polledAt: null });
    const watch = new HealthWatch(pulse);
    watch.read(NOW);
    const late = NOW + SILENT_MS + 1;
    pulse.sources.set("kds", source({ polledAt: null, reportedAt: late }));
    expect(watch.read(NOW + 5000)).toMatchObject({ sources: { kds: "starting" }, healthy: true, ready: false });
    expect(watch.read(late).healthy).toBe(false);
  });

  test.each([
    [{ loader: { reportedAt: NOW, error: null } }, true, true],
    [{ loader: { reportedAt: NOW, error: "down" } }, true, false],
    [{ loader: { reportedAt: NOW - SILENT_MS - 1, error: null } }, false, false],
    [{ stopping: true }, true, false],
  ])("with %j", (more, healthy, ready) => {
    expect(new HealthWatch(pulseOf({}, more)).read(NOW)).toMatchObject({ healthy, ready });
  });
});

test("a state that hangs fails its readers, gets no pile of reads, and is read again once it answers", async ({
  onTestFinished,
}) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const answers = [];
  const reading = new Reading(() => new Promise((resolve) => answers.push(resolve)));
  const first = expect(reading.read()).rejects.toThrow("does not answer");
  await vi.advanceTimersByTimeAsync(6000);
  await first;
  await expect(reading.read()).rejects.toThrow("does not answer");
  expect(answers).toHaveLength(1);
  answers[0]("late");
  await vi.advanceTimersByTimeAsync(1000);
  const next = reading.read();
  answers[1]("fresh");
  expect(await next).toBe("fresh");
});
