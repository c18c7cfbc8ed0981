import { SILENT_MS } from "../operations/concerns.js";
import type { SourcePulse } from "../run/plan.js";
import type { Pulse } from "../run/supervisor.js";

type Condition = "ok" | "standby" | "starting" | "failing" | "stalled" | "stopped";

/** Holds no error text, which may name a tenant or a store. */
export interface Health {
  readonly healthy: boolean;
  /** Healthy, and every part is at work or on standby. */
  readonly ready: boolean;
  readonly stopping: boolean;
  readonly sources: Readonly<Record<string, Condition>>;
  /** Null if the process does not load. */
  readonly loader: Condition | null;
}

/** With an error to explain the silence, there is less reason to wait. */
export const FAILING_MS = 60_000;

/** Judges this process's threads. Call `read` every second or so, so that it sees when a standby takes over. */
export class HealthWatch {
  readonly #onStandbyAt = new Map<string, number>();

  constructor(private readonly pulse: Pulse) {}

  read(now: number = Date.now()): Health {
    const { loader: last, stopping } = this.pulse;
    const sources = [...this.pulse.sources].map(([name, source]): [string, Condition] => [
      name,
      this.#conditionOf(source, now),
    ]);
    const loader = last && (now - last.reportedAt > SILENT_MS ? "stalled" : last.error === null ? "ok" : "failing");
    const all = [...sources.map(([, condition]) => condition), loader];
    const healthy = !all.includes("stalled") && !all.includes("stopped");
    const ready = healthy && !stopping && !all.includes("starting") && !all.includes("failing");
    return { healthy, ready, stopping, sources: Object.fromEntries(sources), loader };
  }

  #conditionOf(pulse: SourcePulse & { readonly reportedAt: number }, now: number): Condition {
    const { source, role, polledAt, error, reportedAt } = pulse;
    // Without an error it has finished, as under --once while the last batches load.
    if (role === "stopped") return error === null ? "ok" : "stopped";
    if (now - reportedAt > SILENT_MS) return "stalled";
    // A failing source is also let go between tries, which is no standby.
    if (role === "standby" && error === null) {
      this.#onStandbyAt.set(source, now);
      return "standby";
    }
    const silence = now - Math.max(polledAt ?? 0, this.#onStandbyAt.get(source) ?? this.pulse.startedAt);
    if (silence > (error === null ? SILENT_MS : FAILING_MS)) return "stalled";
    if (error !== null) return "failing";
    return polledAt === null ? "starting" : "ok";
  }
}
