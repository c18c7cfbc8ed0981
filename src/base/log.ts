import { type Logger, pino } from "pino";

/** Logs hold no secrets and no row values. */
export type Log = Pick<Logger, "debug" | "info" | "warn" | "error">;

export function createLog(level: string): Log {
  const options = {
    level,
    base: null,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string): object => ({ level: label }) },
  };
  return pino(options, pino.destination({ fd: 2, sync: true }));
}
