import type { Command } from "commander";
import { positiveInteger, reporting, withControl } from "./context.js";
import { type Flags, list, plural, report, WHEN_CARRIED_OUT } from "./output.js";

const batches = (): Promise<typeof import("../operations/batches.js")> => import("../operations/batches.js");

interface BatchFlags extends Flags {
  readonly tenant?: string;
  readonly all?: boolean;
  readonly limit?: number;
}

export function addBatchesCommands(program: Command): void {
  const group = program.command("batches").description("look at or retry batches and failed rows");

  reporting(group, "list", "list the batches that wait and the rows that failed", "batches list --tenant taco_town")
    .option("--tenant <id>", "only this tenant")
    .option("--all", "recently loaded batches too")
    .option("--limit <n>", "stop after this many", positiveInteger)
    .action((flags: BatchFlags, command: Command) =>
      withControl(command, async (control) => {
        const all = (await batches()).listBatches(control, { tenant: flags.tenant, loaded: flags.all });
        await list(
          flags,
          first(all, flags.limit ?? Infinity),
          [
            ["TENANT", (one) => one.tenant_id],
            ["BATCH", (one) => one.batch],
            ["STATE", (one) => one.state],
            ["HOLDS", (one) => (one.changes === undefined ? `${one.table} ${one.key}` : plural(one.changes, "change"))],
            ["ERROR", (one) => one.error ?? ""],
          ],
          "No batch waits, and no row has failed.",
        );
      }),
    );

  reporting(
    group,
    "retry [tenant]",
    "try failing tenants at once, and send the current image of each failed row",
    "batches retry",
  )
    .option("--tenant <id>", "the same as the argument")
    .action(async (tenant: string | undefined, flags: BatchFlags, command: Command) => {
      const retried = await withControl(command, async (control) =>
        (await batches()).retryBatches(control, tenant ?? flags.tenant),
      );
      const counts = `${plural(retried.failing_tenants, "failing tenant")} and ${plural(retried.failed_rows, "failed row")}`;
      const any = retried.failing_tenants + retried.failed_rows > 0;
      await report(flags, retried, any ? `${counts} to retry. ${WHEN_CARRIED_OUT}` : "Nothing has failed.");
    });
}

async function* first<T>(records: AsyncIterable<T>, limit: number): AsyncGenerator<T> {
  let count = 0;
  for await (const record of records) {
    yield record;
    if (++count >= limit) return;
  }
}
