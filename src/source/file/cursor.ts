import { z } from "zod";
import { FatalError } from "../../base/errors.js";

const count = z.int().min(0);
const digest = z.string().regex(/^[0-9a-f]{1,16}$/);

const cursor = z.object({
  version: z.literal(1),
  file: z.string(),
  /** Bytes consumed, after decompression. */
  offset: count,
  /** The line that the next byte belongs to. */
  line: count,
  fingerprint: digest,
  /** What comes next belongs to an oversized message that is already counted. */
  skipping: z.boolean(),
  /** The next message is an element of an array. */
  inArray: z.boolean().optional(),
  /** The file is a dump, with this between a record's fields. */
  separator: z.string().min(1).optional(),
  /** The file was known to go on. */
  unfinished: z.boolean(),
  /**
   * The files before this one, in a fixed size: how many, their combined digest, when they were last checked,
   * and in which folder.
   */
  finished: z.object({ count, digest, checkedMs: z.number(), inode: z.number() }),
});

export type FileCursor = z.output<typeof cursor>;
export type Finished = FileCursor["finished"];

export function parseCursor(text: string, source: string): FileCursor {
  try {
    return cursor.parse(JSON.parse(text));
  } catch {
    throw new FatalError(
      `The saved position of source "${source}" comes from another type of source or a newer release. ` +
        "Restore its configuration, or give the source a new name.",
    );
  }
}
