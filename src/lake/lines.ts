import type { Change } from "../model/change.js";
import type { HistoryEntry, RemovalReason } from "../model/history.js";
import { maskOf } from "../policy/masks.js";
import type { JsonObject } from "../values/json.js";
import { parseExact, stringifyExact } from "../values/json.js";
import type { Shape } from "../values/shape.js";

export interface RawRow {
  readonly account: string;
  readonly table: string;
  readonly key: string;
  /** The store under which this tenant has, or had, the row. */
  readonly store: string;
  readonly also?: readonly string[];
  readonly masked?: true;
  readonly shared?: true;
  readonly reason?: RemovalReason;
  /** That of the row's own event, if the line came with one. */
  readonly position?: object | null;
  /** These three are set on an entry of a table's history. */
  readonly order?: number;
  readonly at?: number | null;
  readonly restates?: true;
  /** The rest is an upsert's. See `Delivery`. */
  readonly path?: readonly RawRef[];
  readonly new?: true;
  readonly repeat?: true;
  readonly since?: readonly [rank: string | null, time: number | null];
  readonly claim?: readonly RawRef[] | "some";
  readonly after?: number;
}

export type RawRef = readonly [table: string, key: string];

/** One batch's changes as text, a line each, with what they refer to. */
export interface BatchLines {
  readonly source: string;
  readonly shapes: readonly Shape[];
  readonly text: string;
}

export interface RawChange extends Change {
  /** Names the source, account and table together. */
  readonly scope: string;
  /** Without its line feed. */
  readonly line: string;
  readonly isHistory: boolean;
}

/**
 * A line is a JSON object whose members come in this order:
 *
 *     {"op":…,"account":…,"table":…,"shape":…   ,"key":…   ,"store":…, any others   ,"image":…   }
 *     the head, which many lines share           the key    not read here            an upsert's
 *
 * The pattern captures the head and the key, and an upsert is split at its image. A member's name in quotes cannot occur
 * inside a JSON string, so the first match of each is the member itself. The image stays text, and keeps every digit.
 */
const HEAD_AND_KEY = /^(\{"op":.*?),"key":(.*?),"store":/s;
const IMAGE = ',"image":';
/** A removal that is an entry of a history ends in this. */
const KEY_VALUES = ',"key_values":';

/** A column may have either name, but that comes after the line's own member, which so is the first match. */
const VALUES = new RegExp(`${IMAGE}|${KEY_VALUES}`);

const DELETED = ',"reason":"delete"';
const COMMIT_TIME = /,"position":\{[^{}]*"ts_ms":(\d+)/;

/** Undefined if the line did not come with an event, or that had no time. */
export function commitTimeOf(line: string): number | undefined {
  return Number(COMMIT_TIME.exec(line.slice(0, valuesAt(line)))?.[1]) || undefined;
}

/** Undefined if the line has none. */
export function imageOf(line: string): string | undefined {
  const at = line.indexOf(IMAGE);
  return at === -1 ? undefined : line.slice(at + IMAGE.length, -"}".length);
}

/** Where a line's values begin: an upsert's image, or the key's columns. Without those, where its members end. */
function valuesAt(line: string): number {
  return VALUES.exec(line)?.index ?? line.length - "}".length;
}

/** A line's members but its values, with every digit. */
export function membersOf(line: string): JsonObject {
  return parseExact(`${line.slice(0, valuesAt(line))}}`) as JsonObject;
}

/** A line with other members, or without those that are undefined. */
export function withMembers(line: string, members: Partial<Pick<RawRow, "store" | "also" | "masked" | "new">>): string {
  const all = Object.entries({ ...membersOf(line), ...members });
  const kept = Object.fromEntries(all.filter(([, value]) => value !== undefined)) as JsonObject;
  return stringifyExact(kept).slice(0, -"}".length) + line.slice(valuesAt(line));
}

/** The masks of `store` and `also`, in that order. */
export function masksIn({ store, also = [], masked }: RawRow): string[] {
  return masked ? [store, ...also] : [store, ...also].map(maskOf);
}

export function withImage(line: string, image: string): string {
  return `${line.slice(0, line.indexOf(IMAGE))}${IMAGE}${image}}`;
}

/** For a change that `isHistory`. */
export function entryOf({ source, account, table, key, image, shape, line }: RawChange): HistoryEntry {
  const end = line.indexOf(image === null ? KEY_VALUES : IMAGE);
  const members: RawRow = JSON.parse(`${line.slice(0, end)}}`);
  const { shared, reason, order = 0, at = null, restates } = members;
  // biome-ignore format: one field a line would hide that this only gathers them
  return {
    source, account, table, key, shape, order, at, op: reason ?? "upsert", restates: restates === true,
    image: image ?? line.slice(end + KEY_VALUES.length, -"}".length), through: shared ? "shared" : masksIn(members),
  };
}

interface Head extends Pick<RawRow, "account" | "table"> {
  readonly op: "upsert" | "remove";
  /** A removal has none, unless it is an entry of a history. */
  readonly shape?: number | null;
  readonly history?: true;
}

function parseHead(text: string): Head {
  return JSON.parse(`${text}}`);
}

/** Gives the lines with each shape `n` changed to `numbers[n]`. */
export function renumberShapes(text: string, numbers: readonly number[]): string {
  const renumber = (line: string): string => {
    const [, headText] = HEAD_AND_KEY.exec(line) ?? [];
    if (headText === undefined) return line;
    const head = parseHead(headText);
    if (typeof head.shape !== "number") return line;
    return JSON.stringify({ ...head, shape: numbers[head.shape] }).slice(0, -"}".length) + line.slice(headText.length);
  };
  return text.split("\n").map(renumber).join("\n");
}

type SharedFields = Pick<Head, "op"> & Pick<RawChange, "scope" | "account" | "table" | "shape" | "isHistory">;

/** Reads batches' lines, giving equal shapes as one object. */
export class LineReader {
  readonly #shapes = new Map<string, Shape>();

  /** False if a line is damaged, which may show only after some changes were taken. */
  read(batch: BatchLines, take: (change: RawChange) => void): boolean {
    try {
      return this.#read(batch, take);
    } catch (error) {
      // Its message would quote the line.
      if (error instanceof SyntaxError) return false;
      throw error;
    }
  }

  #read({ source, shapes, text }: BatchLines, take: (change: RawChange) => void): boolean {
    const heads = new Map<string, SharedFields>();
    for (let start = 0; start < text.length; ) {
      const end = text.indexOf("\n", start);
      if (end === -1) return false;
      const line = text.slice(start, end);
      start = end + 1;
      const match = HEAD_AND_KEY.exec(line);
      if (match === null) return false;
      const headText = match[1] ?? "";
      const quotedKey = match[2] ?? "";
      let head = heads.get(headText);
      if (head === undefined) {
        const { op, account, table, shape, history } = parseHead(headText);
        const scope = `${source}\n${account}\n${table}`;
        head = { op, scope, account, table, shape: this.#shared(shapes[shape ?? -1]), isHistory: history === true };
        heads.set(headText, head);
      }
      const { op, scope, account, table, shape, isHistory } = head;
      const image = op === "remove" ? null : imageOf(line);
      if (image === undefined) return false;
      // Format 1 gave no reason.
      const leaves = image === null && !line.includes(DELETED);
      const key = quotedKey.includes("\\") ? JSON.parse(quotedKey) : quotedKey.slice(1, -1);
      take({ source, account, table, key, image, shape, leaves, earlier: undefined, scope, line, isHistory });
    }
    return true;
  }

  #shared(shape: Shape | undefined): Shape | null {
    if (shape === undefined) return null;
    const text = JSON.stringify(shape);
    const shared = this.#shapes.get(text) ?? shape;
    this.#shapes.set(text, shared);
    return shared;
  }
}
