import { z } from "zod";
import { FatalError } from "../../base/errors.js";
import type { Evidence } from "./avro/strays.js";

interface TopicCursor {
  readonly id: string;
  /** The next offset to read, by partition. */
  readonly offsets: readonly number[];
}

/** By topic name. */
export type Cursor = ReadonlyMap<string, TopicCursor>;

const stored = z.object({
  kafka: z.literal(1),
  topics: z.array(z.tuple([z.string(), z.object({ id: z.string(), offsets: z.array(z.int().min(0)) })])),
  avro: z
    .object({
      witness: z.object({ id: z.int(), digest: z.string() }).optional(),
      strays: z.array(z.tuple([z.int(), z.int()])),
    })
    .optional(),
});

export function formatCursor(cursor: Cursor, avro?: Evidence): string {
  return JSON.stringify({ kafka: 1, topics: [...cursor], avro });
}

export function parseCursor(text: string | null, source: string): Cursor {
  return new Map(parseStored(text, source)?.topics);
}

export function parseEvidence(text: string | null, source: string): Evidence | undefined {
  return parseStored(text, source)?.avro;
}

function parseStored(text: string | null, source: string): z.output<typeof stored> | undefined {
  try {
    return text === null ? undefined : stored.parse(JSON.parse(text));
  } catch (cause) {
    throw new FatalError(
      `The state's cursor for source ${source} is from another type of source, or a newer tenant-cdc. ` +
        "Restore the source's type or upgrade, or give the Kafka source a new name.",
      { cause },
    );
  }
}

/** `cursor` with these partitions moved. The last offset of a partition counts. */
export function advance(
  cursor: Cursor,
  moves: Iterable<{ ref: { topic: string; topicId: string; index: number }; offset: number }>,
): Cursor {
  const next = new Map([...cursor].map(([topic, { id, offsets }]) => [topic, { id, offsets: [...offsets] }]));
  for (const { ref, offset } of moves) {
    const entry = next.get(ref.topic) ?? { id: ref.topicId, offsets: [] };
    entry.offsets[ref.index] = offset;
    next.set(ref.topic, entry);
  }
  return next;
}
