import { z } from "zod";
import { FatalError } from "../../base/errors.js";
import type { Position } from "./positions.js";

const big = z.string().regex(/^\d+$/).transform(BigInt);
const pageKey = z.array(z.string()).readonly();

/** What the catalog said of a table when it was last looked at. `plan.ts` compares it, to find changes that the log lacks. */
const followed = z.object({
  oid: z.number(),
  membership: z.number(),
  /** Digests of the columns up to `lastColumn`, and of the transactions that last altered any. */
  columns: z.string(),
  lastColumn: z.number(),
  altered: z.string(),
  /** For each column that its rules read, digests of its definition and of the transaction that last altered it. */
  ruleColumns: z.array(z.tuple([z.string(), z.string(), z.string()])),
  /** Each leaf's oid, file and attachment. One that only the log has shown so far has just the oid. */
  leaves: z.array(z.tuple([z.number(), z.string().nullable()])),
  /** How many rows its last whole snapshot read. */
  rows: z.number().nullable(),
});

const snapshot = z.object({
  table: z.string(),
  /** Set if only this partition is to be read. */
  partition: z.number().optional(),
  /** Set until it begins, if changes of the table have been missed. Its further changes are left out until then. */
  afterGap: z.boolean(),
  /** It may begin once every transaction before this one has ended. */
  notBefore: big.optional(),
  /** Set if the state may have rows that the table no longer has. They are the ones with no event since this. */
  sweep: z.object({ order: big, time: z.number() }).optional(),
  estimate: z.number(),
});

const plan = z.object({
  slot: z.string(),
  /** Whose log the positions are in. Null while the slot is yet to be made. */
  history: z.object({ system: z.string(), timeline: z.number(), publication: z.number() }).nullable(),
  /** Added to positions in events, so that they go on rising when a new server's log starts lower. */
  shift: big,
  /** The id of the last request for a snapshot that has been taken on. */
  lastRequest: z.number(),
  tables: z.array(z.tuple([z.string(), followed])).readonly(),
  /** The configured tables that are not followed, and why. Null for one that the database has never had. */
  stopped: z.array(z.tuple([z.string(), z.string().nullable()])).readonly(),
  /** The first is the one in hand. */
  snapshots: z.array(snapshot).readonly(),
  /** Rows that a change has left incomplete, and its position. */
  rereads: z.array(z.object({ table: z.string(), key: pageKey, lsn: big })).readonly(),
});

const progress = z.object({ after: pageKey.nullable(), rows: z.number() });
const cursor = z.object({ postgres: z.literal(1), lsn: big, skip: z.number(), progress: progress.nullable(), plan });

export type Followed = Readonly<z.output<typeof followed>>;
export type Snapshot = Readonly<z.output<typeof snapshot>>;
/** What is followed, and what is yet to be read. It is replaced and never changed, as earlier cursors share it. */
export type Plan = Readonly<z.output<typeof plan>>;
export type Reread = Plan["rereads"][number];

export interface Cursor extends Position {
  /** How far the first of the plan's snapshots has got. Null until it begins. */
  readonly progress: Readonly<z.output<typeof progress>> | null;
  readonly plan: Plan;
}

const planTexts = new WeakMap<Plan, string>();

export function writePlan(plan: Plan): string {
  const text =
    planTexts.get(plan) ?? JSON.stringify(plan, (_, value) => (typeof value === "bigint" ? `${value}` : value));
  planTexts.set(plan, text);
  return text;
}

export function writeCursor({ lsn, skip, progress, plan }: Cursor): string {
  return `{"postgres":1,"lsn":"${lsn}","skip":${skip},"progress":${JSON.stringify(progress)},"plan":${writePlan(plan)}}`;
}

/** Undefined for a new source, and for one that has read Debezium's stream until now. */
export function readCursor(text: string | null): Cursor | undefined {
  if (!text?.startsWith('{"postgres":')) return undefined;
  const read = cursor.safeParse(JSON.parse(text));
  if (read.success) return read.data;
  throw new FatalError(
    "The source's cursor is of a later release, or is damaged. Upgrade tenant-cdc, or restore the state.",
  );
}
