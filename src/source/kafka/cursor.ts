import { z } from "zod";
import { FatalError } from "../../base/errors.js";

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
});

export function formatCursor(cursor: Cursor): string {
  return JSON.stringify({ kafka: 1, topics: [...cursor] });
}

export function parseCursor(text: string | null, source: string): Cursor {
  try {
    return new Map(text === null ? [] : stored.parse(JSON.parse(text)).topics);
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
