import { pipeline } from "node:stream/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { codeOf, UsageError } from "../base/errors.js";
import { DEFAULT_ORDERS, type SimulateOptions, simulate } from "../example/simulate.js";
import { DEFAULT_STORES } from "../example/stores.js";

interface Flags extends Omit<SimulateOptions, "now"> {
  readonly out?: string;
  readonly queueUrl?: string;
  readonly region?: string;
  readonly endpoint?: string;
  readonly rate?: number;
}

const MAX_STORES: number = 100_000;

const EXAMPLES: string = `
Examples:
  tenant-cdc simulate --out examples/kds/events/
  tenant-cdc simulate --out examples/kds/events/ --seed 2 --unmapped-stores 1 --early-children 0.2
  tenant-cdc simulate --out live.jsonl --orders 100000 --rate 200
  tenant-cdc simulate --queue-url https://sqs.us-east-1.amazonaws.com/123456789012/kds.fifo`;

export function addSimulateCommand(program: Command): void {
  program
    .command("simulate")
    .description("write the Debezium events of a made-up kitchen display system")
    .option("--out <path>", "a file to add to, or a folder (ending in /) to add a file to; the default is stdout")
    .addOption(new Option("--queue-url <url>", "an SQS queue to send to").conflicts("out"))
    .option("--region <name>", "the queue's region")
    .option("--endpoint <url>", "the queue's endpoint, for a local stand-in")
    .option("--seed <n>", "another seed gives other rows", whole(0, Number.MAX_SAFE_INTEGER), 1)
    .option("--orders <n>", "how many orders, of about ten events each", whole(1, 1e12), DEFAULT_ORDERS)
    .option("--stores <n>", "how many stores; examples/kds maps the first six", whole(1, MAX_STORES), DEFAULT_STORES)
    .option("--unmapped-stores <n>", "how many more stores, which examples/kds does not map", whole(0, MAX_STORES))
    .option("--early-children <share>", "the share of orders, 0 to 1, that arrive after their children", share)
    .option("--redeliveries <share>", "the share of events that are followed by a repeat", share)
    .option("--malformed <share>", "the share of events that are followed by a bad line", share)
    .option("--schema", "give each event the schema wrapper")
    .option("--rate <n>", "write this many events a second, with the real time in them", whole(1, 1e7))
    .addHelpText("after", EXAMPLES)
    .action(run);
}

async function run(flags: Flags): Promise<void> {
  const { out, queueUrl, region, endpoint, rate } = flags;
  if (queueUrl === undefined && (region ?? endpoint) !== undefined) {
    throw new UsageError("--region and --endpoint describe a queue. Add --queue-url.");
  }
  const { appendLines, paced } = await import("../example/output.js");
  let count = 0;
  async function* groups(): AsyncGenerator<string[]> {
    for await (const group of paced(simulate({ ...flags, now: rate === undefined ? undefined : Date.now }), rate)) {
      count += group.length;
      yield group;
    }
  }

  if (queueUrl !== undefined) {
    const { sendToQueue } = await import("../source/sqs/send.js");
    const queue = { queue_url: queueUrl, region, endpoint };
    // One call waits to fill each batch of ten, which would hold back a slow stream.
    if (rate !== undefined && rate < 10) for await (const group of groups()) await sendToQueue(queue, group);
    else await sendToQueue(queue, flatten(groups()));
    process.stderr.write(`Sent ${count.toLocaleString("en-US")} messages.\n`);
  } else if (out !== undefined && out !== "-") {
    const path = await appendLines(out, groups());
    process.stderr.write(`Wrote ${count.toLocaleString("en-US")} messages to ${path}.\n`);
  } else {
    await print(groups());
  }
}

async function* flatten(groups: AsyncIterable<readonly string[]>): AsyncGenerator<string> {
  for await (const group of groups) yield* group;
}

async function print(groups: AsyncIterable<readonly string[]>): Promise<void> {
  async function* text(): AsyncGenerator<string> {
    for await (const group of groups) yield `${group.join("\n")}\n`;
  }
  try {
    await pipeline(text, process.stdout, { end: false });
  } catch (error) {
    // A reader such as head has seen enough.
    if (codeOf(error) !== "EPIPE") throw error;
  }
}

function whole(low: number, high: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= low && Number(text) <= high) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${low} to ${high}.`);
  };
}

function share(text: string): number {
  if (/^\d*\.?\d+$/.test(text) && Number(text) <= 1) return Number(text);
  throw new InvalidArgumentError("Expected a share from 0 to 1, such as 0.05.");
}
