import { promisify } from "node:util";
import { constants, gunzip } from "node:zlib";
import type { Shape } from "../values/shape.js";
import type { RawRow } from "./lines.js";
import { decompress, FORMAT, parseHeader, unlessDamaged } from "./raw.js";

/** A line of a raw object, or of a package of failed rows. */
export interface RawLine extends RawRow {
  readonly op: "upsert" | "remove";
  /** Both are null if the object has lost its header. */
  readonly source: string | null;
  readonly batch: string | null;
  /** An index into the header's shapes. A package of failed rows has none of those. */
  readonly shape?: number | null;
  readonly shapes: readonly Shape[];
  /** Set in a package of failed rows. */
  readonly cause?: string;
}

/**
 * Gives the text that a line should have from now on, or null to take it out. `line` has all the line's members, but
 * its numbers may have lost digits, so a changed line must be made from `text`.
 */
export type LineEdit = (line: RawLine, text: string) => string | null;

interface Edited {
  /** What the object should hold from now on. */
  readonly text: string;
  readonly lines: number;
  /** Whether a part of it could not be read, and so is gone. */
  readonly damaged: boolean;
}

/** How each gzip member that we write begins. JSON text cannot hold these bytes. */
const MEMBER_START = Buffer.from("1f8b080000000000", "hex");

/** An object with its lines edited in order, and without those that cannot be read. Undefined if nothing changes. */
export async function editLines(object: Buffer, edit: LineEdit): Promise<Edited | undefined> {
  const whole = await decompress(object);
  const text = whole ?? (await salvage(object));
  const header = parseHeader(text);
  const lines = text.split("\n").slice(header ? 1 : 0, -1);
  // For each line, its batch. That counts the lines that it keeps, so that a loader still finds where it begins.
  const spans = header?.batches?.map(({ id }) => ({ id, changes: 0 }));
  const spanOfLine = header?.batches?.flatMap(({ changes }, at) => Array.from({ length: changes }, () => spans?.[at]));
  let damaged = header === undefined || !whole?.endsWith("\n") || (spanOfLine ?? lines).length !== lines.length;
  const kept: string[] = [];
  for (const [at, line] of lines.entries()) {
    const span = spanOfLine?.[at];
    const parsed = parseLine(line);
    damaged ||= parsed === undefined;
    const names = {
      source: header?.source ?? null,
      batch: span?.id ?? header?.batch ?? null,
      shapes: header?.shapes ?? [],
    };
    const edited = parsed === undefined ? null : edit({ ...names, ...parsed }, line);
    if (edited === null) continue;
    kept.push(edited);
    if (span !== undefined) span.changes++;
  }
  if (!damaged && lines.every((line, at) => line === kept[at])) return undefined;
  const first = JSON.stringify({
    format: FORMAT,
    ...header,
    ...(damaged ? { batches: undefined, damaged } : { batches: spans }),
  });
  return { text: `${[first, ...kept].join("\n")}\n`, lines: kept.length, damaged };
}

function parseLine(line: string): Omit<RawLine, "source" | "batch" | "shapes"> | undefined {
  try {
    const parsed = JSON.parse(line);
    return ["op", "account", "table", "key", "store"].every((name) => typeof parsed[name] === "string")
      ? parsed
      : undefined;
  } catch {
    return undefined;
  }
}

/**
 * The whole lines of each gzip member that is sound, or only cut short. One that fails its checksum gives nothing,
 * however well it reads: a changed bit can turn store 17 into store 16, or copy one line's values into another.
 */
async function salvage(object: Buffer): Promise<string> {
  let text = "";
  for (let start = 0; start < object.length; ) {
    const next = object.indexOf(MEMBER_START, start + 1);
    const member = object.subarray(start, next === -1 ? undefined : next);
    const inflated = await promisify(gunzip)(member, { finishFlush: constants.Z_SYNC_FLUSH }).catch(unlessDamaged);
    text += inflated?.toString("utf8", 0, inflated.lastIndexOf("\n") + 1) ?? "";
    start += member.length;
  }
  return text;
}
