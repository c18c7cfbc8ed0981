import { setTimeout as sleep } from "node:timers/promises";
import { FatalError } from "../../../base/errors.js";
import { type Problem, wordsFor } from "../../../model/problem.js";
import type { Said, Schemas } from "./schemas.js";

// An Avro value that cannot be read is either a stray, or the first sign of a wrong registry. A stray must hold up only
// itself. But a quarantined value stays bytes, which no replay can read, so a wrong registry must quarantine nothing.
// The value cannot tell which it is. So it is quarantined only while the registry still gives a schema that has read
// another value of this source, and only a few in a row for one schema id. Otherwise the source waits.

/** How an Avro value was read. */
export interface Outcome {
  readonly schema: Said;
  /** Set if its schema is missing or does not fit. */
  readonly problem?: Problem;
}

/** What the values before a cursor have shown. It is kept with the cursor, so that a restart judges alike. */
export interface Evidence {
  /** A schema that has read a value. */
  readonly witness?: Said;
  /** By schema id, how many values were quarantined since the last that it read. The latest id is last. */
  readonly strays: readonly (readonly [id: number, count: number])[];
}

const MAX_IN_A_ROW = 10;
const MAX_IDS = 100;
/** A registry's replica may learn of a new schema a little after the first record is written with it. */
const PAUSES_FOR_REPLICA = 4;

export function describeUnread(where: string, { schema, problem }: Outcome): string {
  const hold = `To quarantine such records, add ${schema.id} to the source's quarantine_schema_ids.`;
  if (problem === undefined || problem.code === "avro_without_registry") {
    return `The record at ${where} is Avro, with schema id ${schema.id}. Set schema_registry on the source. ${hold}`;
  }
  return (
    `The record at ${where} cannot be read: ${wordsFor(problem).split(". ")[0]}. Check that schema_registry.url names ` +
    `the registry that the connector writes to, and that it has lost no schema. ${hold}`
  );
}

/** Decides whether an Avro value that cannot be read is quarantined. */
export class Strays {
  readonly #schemas: Schemas | undefined;
  readonly #listed: readonly number[];
  #evidence: Evidence | undefined;
  #hasOwnWitness = false;

  constructor(schemas: Schemas | undefined, listed: readonly number[], evidence: Evidence | undefined) {
    this.#schemas = schemas;
    this.#listed = listed;
    this.#evidence = evidence;
  }

  get evidence(): Evidence | undefined {
    return this.#evidence;
  }

  /** Whether a value can be given out without `confirm`. */
  passes(outcome: Outcome | undefined): boolean {
    return outcome?.problem === undefined || this.#listed.includes(outcome.schema.id);
  }

  /** Takes note of a value that is given out. */
  note({ schema: { id, digest }, problem }: Outcome): void {
    const count = this.#countOf(id);
    if (problem === undefined && count === 0 && this.#hasOwnWitness) return;
    const { witness, strays = [] } = this.#evidence ?? {};
    const others = strays.filter(([other]) => other !== id);
    this.#hasOwnWitness ||= problem === undefined;
    this.#evidence =
      problem === undefined
        ? { witness: { id, digest }, strays: others }
        : { witness, strays: [...others, [id, count + 1] as const].slice(-MAX_IDS) };
  }

  /** Throws unless this value is a stray. `ahead` has all that the source has read ahead, this one included. */
  async confirm(where: string, outcome: Outcome, ahead: readonly Outcome[]): Promise<void> {
    const schemas = this.#schemas;
    if (schemas === undefined) throw new FatalError(describeUnread(where, outcome));
    const { id } = outcome.schema;
    const readable = ahead.filter(({ problem }) => problem === undefined);
    const inARow = this.#countOf(id) + ahead.filter(({ schema }) => schema.id === id).length;
    const isFew = inARow <= MAX_IN_A_ROW || readable.some(({ schema }) => schema.id === id);
    const witness = readable[0]?.schema ?? this.#evidence?.witness;
    if (!isFew || witness === undefined || !(await schemas.stillSays(witness))) {
      throw new Error(describeUnread(where, outcome));
    }
    const mayBeNew = outcome.problem?.code === "avro_unknown_schema" && this.#countOf(id) === 0;
    if (mayBeNew) await sleep(PAUSES_FOR_REPLICA * schemas.registry.patience.pauseMs);
    if (!(await schemas.stillSays(outcome.schema))) {
      throw new Error(`The schema registry has a new answer for schema ${id}, so ${where} will be read again.`);
    }
  }

  #countOf(id: number): number {
    return this.#evidence?.strays.find(([other]) => other === id)?.[1] ?? 0;
  }
}
