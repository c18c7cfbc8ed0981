import type { Config } from "../config/config.js";

/** What one process was started to do. Plain data, as each thread gets a copy. */
export interface RunPlan {
  readonly config: Config;
  /** Names this process in the state. */
  readonly owner: string;
  /** `follow` runs until stopped, `once` until the sources are drained, and `tasks` reads no input at all. */
  readonly mode: "follow" | "once" | "tasks";
  readonly logLevel: string;
}

/** How a source fares in this process. */
export interface SourcePulse {
  readonly source: string;
  /** While starting, it is not yet known who routes it. On standby, another process does. */
  readonly role: "starting" | "routing" | "standby" | "stopped";
  readonly polledAt: number | null;
  readonly error: string | null;
  /** Whether more input is waiting than a window takes. */
  readonly behind: boolean;
}

/** The half of the pipeline that `--role` names. */
export type Role = "router" | "loader";

/** What one thread was started to do. Every process writes batches to the lake, also one that loads none. */
export type Duty =
  | { readonly kind: "route"; readonly sources: readonly string[] }
  | { readonly kind: "deliver"; readonly loads: boolean };

export type ToThread =
  /** Finish the window or the loads under way, write the waiting batches to the lake, and end. */
  | { readonly kind: "stop" }
  /** No more batches will come: load what can be loaded, write all of them to the lake, and end. */
  | { readonly kind: "finish" }
  | { readonly kind: "backlog"; readonly behind: boolean };

export type FromThread =
  | ({ readonly kind: "source" } & SourcePulse)
  | { readonly kind: "loader"; readonly error: string | null }
  | { readonly kind: "fault"; readonly name: string; readonly message: string; readonly stopsRun: boolean }
  | { readonly kind: "ended" };
