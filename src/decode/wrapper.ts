import { MAX_DEPTH } from "../base/limits.js";
import { endOfContainer, type Json, parseExact } from "../values/json.js";
import { readFieldSchema, type Shape } from "../values/shape.js";
import { isMetadata } from "./flattened.js";

/** What a schema wrapper says about the payload. */
export interface Wrapper {
  /** The row's columns, if the payload is a whole envelope. */
  readonly envelope: Shape | null;
  /** The row's columns, if the payload is flattened. */
  readonly flattened: Shape | null;
}

export function readWrapper(schema: Json | undefined): Wrapper {
  const fields = readFieldSchema(schema)?.fields;
  const image = (name: string): Shape | undefined => fields?.find(({ field }) => field === name)?.fields;
  return {
    envelope: image("after") ?? image("before") ?? null,
    flattened: fields?.filter(({ field }) => !isMetadata(field ?? "")) ?? null,
  };
}

const OPENING = '{"schema":';
const PAYLOAD = ',"payload":';
const MAX_REMEMBERED_BYTES = 8 * 1024 * 1024;

interface Known {
  /** The text up to the payload. */
  readonly head: string;
  readonly wrapper: Wrapper;
}

/** The wrapper is most of a message and repeats in each, so every distinct one is parsed once. */
const known = new Map<number, Known[]>();
let rememberedBytes = 0;
let recentLengths: number[] = [];

/** Splits a message as Kafka Connect writes it. Undefined for any other layout, which is then parsed whole. */
export function splitWrapper(body: string): { wrapper: Wrapper; payload: string } | undefined {
  if (!body.startsWith(OPENING) || !body.endsWith("}")) return undefined;
  const found = recall(body) ?? remember(body);
  return found && { wrapper: found.wrapper, payload: body.slice(found.head.length, -1) };
}

const given = new Map<string, Wrapper | undefined>();
const MAX_GIVEN = 1000;

/** The same for a message whose source has given its parts. */
export function wrapperOf(head: string): Wrapper | undefined {
  if (!given.has(head)) {
    if (given.size >= MAX_GIVEN) given.clear();
    given.set(head, splitWrapper(`${head}}`)?.wrapper);
  }
  return given.get(head);
}

function recall(body: string): Known | undefined {
  const length = recentLengths.find((one) => body.startsWith(PAYLOAD, one - PAYLOAD.length));
  const head = body.slice(0, length ?? body.indexOf(PAYLOAD) + PAYLOAD.length);
  return known.get(head.length)?.find((one) => one.head === head);
}

function remember(body: string): Known | undefined {
  const end = endOfContainer(body, OPENING.length, MAX_DEPTH - 1);
  if (body[OPENING.length] !== "{" || end < 0 || !body.startsWith(PAYLOAD, end)) return undefined;
  // A copy, since a slice would keep the source's whole block alive.
  const head = structuredClone(body.slice(0, end + PAYLOAD.length));
  const entry = { head, wrapper: readWrapper(parseExact(head.slice(OPENING.length, end))) };
  if (rememberedBytes > MAX_REMEMBERED_BYTES) {
    known.clear();
    rememberedBytes = 0;
  }
  rememberedBytes += head.length;
  known.set(head.length, [entry, ...(known.get(head.length) ?? []).slice(0, 255)]);
  recentLengths = [...new Set([head.length, ...recentLengths])].slice(0, 16);
  return entry;
}
