import { createHash } from "node:crypto";
import { messageOf } from "../../../base/errors.js";
import type { Problem } from "../../../model/problem.js";
import { Converter } from "./converter.js";
import type { Registered, Registry } from "./registry.js";

/** What a registry said of an id. Two answers are the same if their digests are. */
export interface Said {
  readonly id: number;
  readonly digest: string;
}

export type Schema = Said & ({ readonly converter: Converter } | { readonly problem: Problem });

const MAX_SCHEMAS = 10_000;
/** Counts schema wrappers. Two of the largest must fit, as a record needs one for its key and one for its value. */
const MAX_CHARACTERS = 32 * 1024 * 1024;
/** An id that is unknown now may be given to the next new schema. */
const KEEP_FAILURE_MS = 60_000;
const MAX_WHY_LENGTH = 200;

function digestOf(registered: Registered): string {
  return createHash("sha256").update(JSON.stringify(registered)).digest("hex").slice(0, 16);
}

function schemaOf(id: number, registered: Registered): Schema {
  const said = { id, digest: digestOf(registered) };
  const unusable = (why: string): Schema => ({
    ...said,
    problem: { code: "avro_unusable_schema", schema: `${id}`, why: why.slice(0, MAX_WHY_LENGTH) },
  });
  if (registered.kind === "unknown") return { ...said, problem: { code: "avro_unknown_schema", schema: `${id}` } };
  if (registered.kind === "unusable") return unusable(registered.why);
  try {
    return { ...said, converter: new Converter(registered.texts) };
  } catch (error) {
    // What follows a colon quotes the schema, whose defaults are values.
    return unusable(
      `it cannot be read (${error instanceof SyntaxError ? "not JSON" : messageOf(error).split(":")[0]})`,
    );
  }
}

function sizeOf(schema: Schema): number {
  return "converter" in schema ? schema.converter.size : 0;
}

/** A registry's schemas, each compiled once. When there are too many, the first to be loaded goes. */
export class Schemas {
  readonly registry: Registry;
  readonly #loaded = new Map<number, { readonly schema: Schema; readonly at: number }>();
  readonly #maxCharacters: number;
  #characters = 0;

  constructor(registry: Registry, maxCharacters: number = MAX_CHARACTERS) {
    this.registry = registry;
    this.#maxCharacters = maxCharacters;
  }

  /** Undefined until it is loaded. */
  get(id: number): Schema | undefined {
    const found = this.#loaded.get(id);
    if (found === undefined || "converter" in found.schema) return found?.schema;
    return performance.now() - found.at < KEEP_FAILURE_MS ? found.schema : undefined;
  }

  /** Afterwards `get` has each of these few. */
  async load(ids: readonly number[]): Promise<void> {
    const find = async (id: number): Promise<Schema> => this.get(id) ?? schemaOf(id, await this.registry.find(id));
    for (const schema of await Promise.all([...new Set(ids)].map(find))) {
      this.#forget(schema.id);
      this.#loaded.set(schema.id, { schema, at: performance.now() });
      this.#characters += sizeOf(schema);
    }
    for (const id of this.#loaded.keys()) {
      if (this.#loaded.size <= MAX_SCHEMAS && this.#characters <= this.#maxCharacters) break;
      this.#forget(id);
    }
  }

  /** Asks the registry again, past the cache. */
  async stillSays({ id, digest }: Said): Promise<boolean> {
    return digestOf(await this.registry.find(id)) === digest;
  }

  #forget(id: number): void {
    const found = this.#loaded.get(id);
    if (found !== undefined) this.#characters -= sizeOf(found.schema);
    this.#loaded.delete(id);
  }
}
