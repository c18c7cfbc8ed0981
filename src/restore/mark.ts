import { hash } from "node:crypto";
import { z } from "zod";
import { FatalError } from "../base/errors.js";
import type { Lake } from "../lake/lake.js";
import { type LakePath, markPath, markPrefix } from "../lake/paths.js";
import { readMeta } from "../state/meta.js";
import type { Sql } from "../state/sql.js";
import { DECISION, type Decision, Decisions, describeDecision } from "./decisions.js";

// A mark is a copy, in the lake, of the decisions in force. A state that lacks one of them was restored from an older
// backup, and would send a store's rows to its former owner.
//
// The lake has no conditional write, so a mark is named by its digest and never replaced. A writer adds its own, and
// then removes those whose every decision its state includes. A slow writer can so add an old mark beside a newer one,
// but never take the newer one's place.

const FORMAT = 1;
const MARK_NAME = /\/[\da-f]{32}\.json$/;
const MAX_LISTINGS = 5;
const DECISIONS_NAMED = 3;
const MAX_AGE_MS = 10_000;

/** What the lake's marks hold and the state does not. */
export interface Loss {
  /** Oldest first. */
  readonly lost: readonly Decision[];
  /** Marks that cannot be read, so that nothing shows what they held. */
  readonly damaged: readonly string[];
}

export function isBehind({ lost, damaged }: Loss): boolean {
  return lost.length + damaged.length > 0;
}

/** Trying again helps once an operator has repeated what was lost. */
export class BehindMark extends Error {
  constructor({ lost, damaged }: Loss) {
    const more = lost.length > DECISIONS_NAMED ? `; and ${lost.length - DECISIONS_NAMED} more` : "";
    super(
      lost.length > 0
        ? "The state is behind its mark in the lake, as if restored from an older backup, so nothing is routed or " +
            `loaded. It has lost: ${lost.slice(0, DECISIONS_NAMED).map(describeDecision).join("; ")}${more}. ` +
            'Repeat the imports, moves and erasures that "tenant-cdc mappings confirm" lists.'
        : `The mark ${damaged[0]} is damaged, so nothing shows whether the state was restored from an older backup. ` +
            'Check the mappings, and then run "tenant-cdc mappings confirm --yes".',
    );
  }
}

type MarkObject = readonly [path: LakePath, bytes: Buffer];

interface Mark {
  readonly path: LakePath;
  /** Its decisions that the state lacks. Undefined if the object is damaged. */
  readonly lost: readonly Decision[] | undefined;
}

/** The state and its marks at one moment. */
export class Comparison implements Loss {
  readonly lost: readonly Decision[];
  readonly damaged: readonly string[];
  readonly #marks: readonly Mark[];
  readonly #own: { readonly path: LakePath; readonly bytes: Buffer } | undefined;

  private constructor(
    private readonly lake: Lake,
    stateId: string,
    objects: readonly MarkObject[],
    decisions: Decisions,
  ) {
    const inForce = decisions.inForceBefore(Infinity);
    const revision = revisionOf(inForce);
    const bytes = markOf(inForce);
    this.#own = revision === 0 ? undefined : { path: pathOf(stateId, bytes), bytes };
    // The usual mark is the state's own, or the one that it had before its latest revision. Neither has lost anything, and with many
    // stores they would take long to go through.
    const marks = objects.map(([path, bytes]): Mark => {
      if (path !== pathOf(stateId, bytes)) return { path, lost: undefined };
      const isOwn = path === this.#own?.path || bytes.equals(markOf(decisions.inForceBefore(revision)));
      return { path, lost: isOwn ? [] : parseMark(bytes).filter((one) => !decisions.includes(one)) };
    });
    this.#marks = marks;
    const lost = marks.flatMap((mark) => mark.lost ?? []);
    this.lost = [...new Map(lost.map((one) => [describeDecision(one), one])).values()].sort(
      (a, b) => a.revision - b.revision,
    );
    // The name of a damaged mark may still show that it held just what the state does.
    this.damaged = marks.flatMap(({ path, lost }) => (lost || path === this.#own?.path ? [] : lake.locate(path)));
  }

  /** Writes nothing. The marks are read first, so that one of a change that commits meanwhile is not taken for a loss. */
  static async read(sql: Sql, lake: Lake): Promise<Comparison> {
    const { state_id } = await readMeta(sql);
    const marks = await readMarks(lake, state_id);
    return new Comparison(lake, state_id, marks, await Decisions.read(sql));
  }

  /** Brings the mark up to the state. What the state has lost stays in the lake. */
  record(): Promise<void> {
    return this.#replace(this.#marks.filter(({ lost }) => lost?.length === 0));
  }

  /** Makes the state's decisions the only ones, so that what it has lost is forgotten. */
  overrule(): Promise<void> {
    return this.#replace(this.#marks);
  }

  async #replace(marks: readonly Mark[]): Promise<void> {
    const own = this.#own;
    if (own && !this.#marks.some(({ path, lost }) => path === own.path && lost))
      await this.lake.put(own.path, own.bytes);
    await this.lake.remove(marks.flatMap(({ path }) => (path === own?.path ? [] : path)));
  }
}

/** Call it before acting on the registries. When it returns, a restore that loses them will be noticed. */
export async function requireMark(sql: Sql, lake: Lake): Promise<void> {
  const comparison = await Comparison.read(sql, lake);
  if (isBehind(comparison)) throw new BehindMark(comparison);
  await comparison.record();
}

/** `requireMark` for a loader, which has no turn to tell it of a change, and must not ask the lake at every load. */
export class MarkWatch {
  #last: { readonly revision: number; readonly at: number; readonly result: Promise<void> } | undefined;

  constructor(private readonly lake: Lake) {}

  async require(sql: Sql): Promise<void> {
    const { revision } = await readMeta(sql);
    const at = Date.now();
    // A change and a restore may both fall between two loads, and leave the revision as it was.
    if (this.#last?.revision !== revision || Math.abs(at - this.#last.at) > MAX_AGE_MS) {
      this.#last = { revision, at, result: requireMark(sql, this.lake) };
    }
    await this.#last.result.catch((error: unknown) => {
      this.#last = undefined;
      throw error;
    });
  }
}

function revisionOf(decisions: readonly Decision[]): number {
  return decisions.reduce((most, one) => Math.max(most, one.revision), 0);
}

function markOf(decisions: readonly Decision[]): Buffer {
  return Buffer.from(`${JSON.stringify({ format: FORMAT, revision: revisionOf(decisions), decisions })}\n`);
}

function pathOf(stateId: string, bytes: Buffer): LakePath {
  return markPath(stateId, hash("sha256", bytes).slice(0, 32));
}

async function readMarks(lake: Lake, stateId: string): Promise<MarkObject[]> {
  for (let listing = 0; listing < MAX_LISTINGS; listing++) {
    const objects: [LakePath, Buffer | undefined][] = [];
    for await (const path of lake.list(markPrefix(stateId))) {
      if (MARK_NAME.test(path)) objects.push([path, await lake.get(path)]);
    }
    const marks = objects.flatMap(([path, bytes]): MarkObject[] => (bytes ? [[path, bytes]] : []));
    // One that has gone was replaced by a mark that this listing may have missed.
    if (marks.length === objects.length) return marks;
  }
  throw new Error(`${lake.locate(markPrefix(stateId))} keeps changing while it is read. Try again.`);
}

function parseMark(bytes: Buffer): Decision[] {
  const mark = z
    .object({ format: z.literal(FORMAT), decisions: z.array(DECISION) })
    .safeParse(JSON.parse(bytes.toString()));
  if (mark.success) return mark.data.decisions;
  throw new FatalError("A later release wrote the state's mark in the lake. Upgrade tenant-cdc.");
}
