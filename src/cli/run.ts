import { type Command, Option } from "commander";
import type { Config } from "../config/config.js";
import type { Status } from "../operations/status.js";
import type { Pulse } from "../run/supervisor.js";
import type { TableProgress } from "../source/upstream.js";
import type { State } from "../state/sql.js";
import { LOOPBACK, portNumber } from "./console.js";
import { configOf, stopSignal, withExamples, withState } from "./context.js";
import { plural, print, printable, toJson } from "./output.js";

interface RunFlags {
  readonly once?: boolean;
  readonly json?: boolean;
  readonly role?: "router" | "loader";
  readonly port?: number;
  readonly logLevel: string;
}

export function addRunCommand(program: Command): void {
  const command = program
    .command("run")
    .description("route and load, until stopped; SIGTERM finishes the window")
    .option("--once", "drain the sources, load what can be loaded, and exit (3 if a blocked tenant's batches wait)")
    .option("--json", "with --once, end by printing the status as JSON")
    .addOption(new Option("--role <role>", "do only one half of the work").choices(["router", "loader"]))
    .option("--port <port>", "serve health checks, metrics and the console here, in place of http.port", portNumber)
    .addOption(new Option("--log-level <level>").choices(["debug", "info", "warn", "error"]).default("info"))
    .action(run);
  withExamples(command, "run --once", "run --port 8080", "run --config /etc/tenant-cdc.yaml", "run --role loader");
}

async function run(flags: RunFlags, command: Command): Promise<void> {
  const { once, role, logLevel } = flags;
  const signal = stopSignal();
  const config = await configOf(command);
  const [{ runPipeline }, { readStatus }, { readPartialErasures }, { readTableProgress }] = await Promise.all([
    import("../run/supervisor.js"),
    import("../operations/status.js"),
    import("../operations/unfinished.js"),
    import("../operations/upstreams.js"),
  ]);
  const alongside = async (state: State, pulse: Pulse): Promise<() => Promise<void>> => {
    const stopServing = await serve(config, state, pulse, flags);
    const stopProgress = showProgress(() => Promise.all([readStatus({ state }), readTableProgress({ config, state })]));
    return async (): Promise<void> => {
      stopProgress();
      await stopServing();
    };
  };
  const startedAt = Date.now();
  await runPipeline(config, { mode: once ? "once" : "follow", role, logLevel, signal, alongside });
  if (!once) return;

  const status = await withState(config, readStatus);
  if (flags.json) await print(toJson(status));
  const blocked = status.tenants.filter(
    ({ state, blocked_reason, pending_batches }) =>
      state === "blocked" && (pending_batches > 0 || blocked_reason === "failing"),
  );
  const lines = blocked.map(
    ({ tenant_id, pending_batches, error }) =>
      `${tenant_id} is blocked, with ${plural(pending_batches, "batch", "batches")} waiting. ${error}`,
  );
  const partlyErased = await withState(config, ({ state }) => readPartialErasures(state, startedAt));
  const registry = role === "loader" ? null : status.registry;
  if (registry?.refused) {
    lines.push(`The registry queries have ${plural(registry.refused, "refused row")}. "tenant-cdc status" says why.`);
  }
  const failures = [
    ...(registry?.error ? [`The registry queries failed, so nothing was imported. ${registry.error}`] : []),
    ...status.unfinished.flatMap(({ kind, tenant_id, error }) =>
      error === null ? [] : `The ${kind} of ${tenant_id} has failed, and the next run resumes it. ${error}`,
    ),
    ...status.tenants.flatMap(({ tenant_id, lake_error }) =>
      lake_error === null
        ? []
        : `Batches of ${tenant_id} are not in the lake, and the next run writes them. ${lake_error}`,
    ),
    ...partlyErased.map((id) => `${id} was only partly erased. "tenant-cdc tenants erase ${id}" shows what is left.`),
  ];
  process.stderr.write(`${[summaryOf(status), ...lines, ...failures].map(printable).join("\n")}\n`);
  if (blocked.some(({ pending_batches }) => pending_batches > 0)) process.exitCode = 3;
  else if (failures.length > 0) process.exitCode = 1;
}

/** Serves health checks, metrics and the console if a port is given, and gives the way to stop. */
async function serve(config: Config, state: State, pulse: Pulse, flags: RunFlags): Promise<() => Promise<void>> {
  const port = flags.port ?? config.http?.port;
  if (port === undefined) return async (): Promise<void> => {};
  const [{ startServer }, { createLog }] = await Promise.all([import("../http/server.js"), import("../base/log.js")]);
  const { host = LOOPBACK, token } = config.http ?? {};
  const { url, link, close } = await startServer({ config, state, host, port, pulse });
  const log = createLog(flags.logLevel);
  log.info({ url }, "serving health checks, metrics and the console");
  // Output that is not a terminal's is a log, and a log must not hold the token.
  if (process.stdout.isTTY) await print(`Console: ${link}`);
  else if (token === undefined) log.info('to open the console, set http.token or run "tenant-cdc console"');
  return close;
}

function summaryOf({ events, tenants }: Status): string {
  const { received, ...outcomes } = events;
  const counts = Object.entries(outcomes).flatMap(([name, count]) =>
    count > 0 ? `${count.toLocaleString("en-US")} ${name}` : [],
  );
  const failed = tenants.reduce((sum, { failed_rows }) => sum + failed_rows, 0);
  return `${plural(received, "event")} received in all${counts.length > 0 ? `: ${counts.join(", ")}` : ""}.${failed > 0 ? ` ${plural(failed, "row")} failed.` : ""}`;
}

function snapshotNote(tables: readonly TableProgress[]): string {
  const inHand = tables.find(({ state }) => state === "reading");
  if (inHand === undefined) return "";
  const [rows, estimate] = [inHand.rows ?? 0, inHand.estimated_rows ?? 0];
  const done = rows < estimate ? `${Math.floor((100 * rows) / estimate)}%` : plural(rows, "row");
  const number = tables.filter(({ state }) => state === "streaming").length + 1;
  return printable(`Table ${number} of ${tables.length}, ${inHand.table}: ${done}. `);
}

/** On a terminal, keeps one line up to date. */
function showProgress(read: () => Promise<[Status, TableProgress[]]>): () => void {
  if (!process.stderr.isTTY) return (): void => {};
  const CLEAR = "\r\x1b[K";
  let last: { readonly received: number; readonly at: number } | undefined;
  let stopped = false;
  const timer = setInterval(async () => {
    const [status, tables = []] = await read().catch(() => []);
    if (status === undefined || stopped) return;
    const now = { received: status.events.received, at: Date.now() };
    const rate = last ? Math.round(((now.received - last.received) * 1000) / (now.at - last.at)) : 0;
    const pending = status.tenants.reduce((sum, { pending_batches }) => sum + pending_batches, 0);
    const line = `${snapshotNote(tables)}${rate.toLocaleString("en-US")}/s, ${plural(pending, "batch", "batches")} to load. ${summaryOf(status)}`;
    process.stderr.write(`${CLEAR}${line.slice(0, (process.stderr.columns || 80) - 1)}\r`);
    last = now;
  }, 1000);
  return (): void => {
    stopped = true;
    clearInterval(timer);
    process.stderr.write(CLEAR);
  };
}
