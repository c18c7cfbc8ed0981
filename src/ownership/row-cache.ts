import type { Directory } from "../registry/directory.js";
import type { SourceCatalog } from "../rows/catalog.js";
import { hashIn, hasKey } from "../rows/keys.js";
import type { Scope } from "../rows/scope.js";
import { hashText } from "../values/key.js";
import type { Comparison } from "../values/key-value.js";
import { hashKey } from "../values/key-value.js";
import type { Row } from "./row.js";

/** The rows that have been read from the state, or made since. Each comes with its ancestors and the rows that it claims. */
export class RowCache {
  /** Roughly the text that was read. */
  bytes = 0;
  size = 0;
  readonly #stored = new Map<number, Row>();
  /** The rows that have been made since, by their id less the first. Most of a window's rows are, and a map costs more. */
  readonly #made: (Row | undefined)[] = [];
  readonly #firstId: number;
  readonly #byHash = new Map<number, Row>();

  constructor(
    readonly catalog: SourceCatalog,
    private readonly directory: Directory,
  ) {
    this.#firstId = catalog.progress.nextId;
  }

  get(id: number | null | undefined): Row | undefined {
    const at = (id ?? 0) - this.#firstId;
    return (at < 0 ? undefined : this.#made[at]) ?? this.#stored.get(id ?? 0);
  }

  add(row: Row): void {
    row.sameHash = this.#byHash.get(row.hash);
    this.#byHash.set(row.hash, row);
    if (row.stored) this.#stored.set(row.id, row);
    else this.#made[row.id - this.#firstId] = row;
    this.size++;
  }

  /** `comparisons` default to those that the table's own events have shown. */
  find(
    scope: Scope,
    key: string,
    keyHash: number = hashKey(key),
    comparisons: readonly Comparison[] = scope.facts.keyComparisons,
  ): Row | undefined {
    const formerHash = this.formerHashOf(key, keyHash);
    const row = this.#newest(scope, key, keyHash, comparisons);
    return row === undefined && formerHash !== keyHash ? this.#newest(scope, key, formerHash, comparisons) : row;
  }

  /** Format 1 hashed a key as it was spelt. Its migration changed that for every key but the erased, which it cannot read. */
  formerHashOf(key: string, keyHash: number): number {
    return this.directory.hasErased ? hashText(key) : keyHash;
  }

  #newest(scope: Scope, key: string, keyHash: number, comparisons: readonly Comparison[]): Row | undefined {
    let newest: Row | undefined;
    for (let row = this.#byHash.get(hashIn(scope, keyHash)); row !== undefined; row = row.sameHash) {
      if (row.arrival >= (newest?.arrival ?? 0) && answersTo(row, scope, key, comparisons)) newest = row;
    }
    return newest;
  }

  /** Other rows that have this one's key in another spelling, from before its type was known. */
  twinsOf(row: Row): Row[] {
    const twins: Row[] = [];
    const { scope, key } = row;
    for (let other = this.#byHash.get(row.hash); other !== undefined; other = other.sameHash) {
      if (other !== row && answersTo(other, scope, key, scope.facts.keyComparisons)) twins.push(other);
    }
    return twins;
  }
}

function answersTo(row: Row, scope: Scope, key: string, comparisons: readonly Comparison[]): boolean {
  return row.scope === scope && hasKey(row, key, comparisons) && row.content.state !== "former";
}
