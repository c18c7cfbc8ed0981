import { type Job, runSeeds } from "./seeds.js";

// One of the processes of --jobs. It ends with its parent.
process.once("disconnect", () => process.exit());
process.once("message", async (job: Job) => {
  await runSeeds(job, (report) => process.send(report));
  process.send({ counts: {} }, () => process.disconnect());
});
