import { fork } from "node:child_process";
import { once } from "node:events";
import { parseArgs } from "node:util";
import { groupBy } from "../../src/base/group-by.js";
import { type Failure, type Job, type Report, runSeeds } from "./seeds.js";
import { Tally } from "./tally.js";
import { TRAITS, type Trait } from "./traits.js";

const USAGE = `npm run simulation -- [--seeds N] [--seconds N] [--from SEED] [--jobs N] [--keep-going]
npm run simulation -- --seed SEED    one seed, with each step printed

--jobs N         splits the seeds over N processes
--keep-going     lists every failing seed, by kind
--real           uses SQLite, the file lake and DuckDB on disk
--without A,B    no seed has these traits
--with A,B       every seed has these, where its others allow

Traits: ${TRAITS.join(", ")}`;

const text = { type: "string" } as const;
const flag = { type: "boolean" } as const;
const texts = { seeds: text, seconds: text, from: text, seed: text, jobs: text, with: text, without: text };
const { values } = parseArgs({ options: { ...texts, "keep-going": flag, real: flag, help: flag } });
const from = Number(values.seed ?? values.from ?? 1);
const seeds = values.seed ? 1 : Number(values.seeds ?? (values.seconds ? Infinity : 1000));
const jobs = values.seed ? 1 : Number(values.jobs ?? 1);
const started = Date.now();
const traitsIn = (list?: string) => (list?.split(",") ?? []) as Trait[];
const job: Job = {
  from,
  end: from + seeds,
  step: jobs,
  deadline: started + Number(values.seconds ?? Infinity) * 1000,
  real: values.real === true,
  keepGoing: values["keep-going"] === true,
  with: traitsIn(values.with),
  without: traitsIn(values.without),
};
const knowsTraits = [...job.with, ...job.without].every((trait) => TRAITS.includes(trait));
if (values.help || !knowsTraits || !(jobs >= 1) || [job.end, job.deadline].some(Number.isNaN)) {
  console.log(USAGE);
  process.exit(values.help ? 0 : 2);
}

const PROGRESS_EVERY = 5000;
const total = new Tally();
const failures: Failure[] = [];
const stop = new AbortController();

function take({ counts, failure }: Report) {
  const before = total.counts.seeds ?? 0;
  total.addAll(counts);
  if (failure) failures.push(failure);
  if (failure && job.keepGoing && seeds > PROGRESS_EVERY) console.error(failure.message);
  if (failure && !job.keepGoing) stop.abort();
  const now = total.counts.seeds ?? 0;
  if (Math.floor(now / PROGRESS_EVERY) > Math.floor(before / PROGRESS_EVERY))
    console.error(`${now} clean, ${failures.length} failed`);
}

async function runInWorker(offset: number) {
  const worker = fork(new URL("worker.ts", import.meta.url), { serialization: "advanced" });
  stop.signal.addEventListener("abort", () => worker.kill());
  worker.on("message", take).send({ ...job, from: from + offset });
  const [code, signal] = await once(worker, "close");
  if (code !== 0 && !stop.signal.aborted) throw new Error(`a process ended with ${signal ?? code}`);
}

if (jobs === 1) await runSeeds(job, take, values.seed ? console.log : undefined);
else await Promise.all(Array.from({ length: jobs }, (_, offset) => runInWorker(offset)));

const { seeds: clean = 0, ...counts } = total.counts;
const rate = Math.round((1000 * (clean + failures.length)) / (Date.now() - started));
const list = (names: string[]) => names.map((name) => `${name} ${counts[name] ?? 0}`).join(", ");
if (!values.seed) {
  const others = Object.keys(counts).filter((name) => !TRAITS.includes(name as Trait));
  console.log(`Traits: ${list(TRAITS)}\nChecked: ${list(others.sort())}`);
}
console.log(`${clean} seeds clean from ${from}, ${failures.length} failed, ${rate} a second`);

failures.sort((a, b) => a.seed - b.seed);
for (const [kind, group] of groupBy(failures, (failure) => failure.kind)) {
  console.log(`\n${kind} (${group.length})`);
  for (const { message } of group) console.log(`  ${message.replace(`${kind}: `, "")}`);
  if (group[0].stack) console.log(group[0].stack);
}
if (failures.length > 0) {
  const limits = ["with", "without"].flatMap((name) => (values[name] ? ` --${name} ${values[name]}` : []));
  const options = `${job.real ? " --real" : ""}${limits.join("")}`;
  console.log(`\nTo see each step: npm run simulation -- --seed ${failures[0].seed}${options}`);
  process.exitCode = 1;
}
