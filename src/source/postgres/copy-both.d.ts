import type { Duplex, DuplexOptions } from "node:stream";
import type { Submittable } from "pg";

// The package documents this, and its published types lack it.
declare module "pg-copy-streams" {
  export function both(text: string, options: DuplexOptions & { alignOnCopyDataFrame: boolean }): Duplex & Submittable;
}
