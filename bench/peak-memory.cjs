// Preloaded into a measured process. getrusage would not do, as it starts from the peak of the process that forked.
const { readFileSync, writeFileSync } = require("node:fs");

const figure = (file, name) => Number(new RegExp(`${name}:\\s*(\\d+)`).exec(readFileSync(file, "utf8"))[1]);

if (require("node:worker_threads").isMainThread) {
  process.on("exit", () => {
    const peakBytes = figure("/proc/self/status", "VmHWM") * 1024;
    const writtenBytes = figure("/proc/self/io", "wchar");
    writeFileSync(process.env.BENCH_USAGE_FILE, JSON.stringify({ peakBytes, writtenBytes }));
  });
}
