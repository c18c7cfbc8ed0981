/** What the merge knows of a record. */
export interface Ranked {
  /** Its place in its connector's stream. Tombstones, heartbeats and junk have none. */
  readonly position: { readonly stream: string; readonly rank: string; readonly time: number | null } | undefined;
  /** Kafka's timestamp: when it was sent or appended. */
  readonly sentAt: number;
}

interface Queued<T> {
  readonly record: T;
  next: Queued<T> | undefined;
  nextOfStream: Queued<T> | undefined;
}

/**
 * The records that have been read ahead in one partition. Only `Merge` changes it.
 * It is a linked list, as an array's `shift` moves all its items.
 */
export class Lookahead<T extends Ranked> {
  length = 0;
  #first: Queued<T> | undefined;
  #last: Queued<T> | undefined;
  readonly #byStream = new Map<string, { first: Queued<T>; last: Queued<T> }>();

  get head(): T | undefined {
    return this.#first?.record;
  }

  get records(): readonly T[] {
    const records: T[] = [];
    for (let one = this.#first; one !== undefined; one = one.next) records.push(one.record);
    return records;
  }

  /** How many streams it has records of. */
  get streams(): number {
    return this.#byStream.size;
  }

  firstOf(stream: string): T | undefined {
    return this.#byStream.get(stream)?.first.record;
  }

  push(record: T): void {
    const added: Queued<T> = { record, next: undefined, nextOfStream: undefined };
    if (this.#last === undefined) this.#first = added;
    else this.#last.next = added;
    this.#last = added;
    this.length++;
    if (record.position === undefined) return;
    const ofStream = this.#byStream.get(record.position.stream);
    if (ofStream === undefined) this.#byStream.set(record.position.stream, { first: added, last: added });
    else {
      ofStream.last.nextOfStream = added;
      ofStream.last = added;
    }
  }

  shift(): T | undefined {
    const taken = this.#first;
    if (taken === undefined) return undefined;
    const { record, next, nextOfStream } = taken;
    // Until a full collection, one old link would keep alive every record that has followed it.
    taken.next = undefined;
    taken.nextOfStream = undefined;
    this.#first = next;
    if (next === undefined) this.#last = undefined;
    this.length--;
    if (record.position === undefined) return record;
    const ofStream = this.#byStream.get(record.position.stream);
    if (ofStream !== undefined && nextOfStream !== undefined) ofStream.first = nextOfStream;
    else this.#byStream.delete(record.position.stream);
    return record;
  }
}

/** MySQL's clock counts whole seconds, and no failover is quicker. */
const CLOCK_SLACK_MS = 1000;

/**
 * Positions restart at a failover, so a lower rank can be the later event. Both clocks must say so: a long MySQL
 * transaction has an early time though it commits late, and a delayed record is appended late though it came first.
 */
function isClearlyLater(a: Ranked, b: Ranked): boolean {
  return (
    a.sentAt > b.sentAt + CLOCK_SLACK_MS &&
    (a.position?.time ?? a.sentAt) > (b.position?.time ?? b.sentAt) + CLOCK_SLACK_MS
  );
}

/** For two events of one stream. */
function precedes(a: Ranked, b: Ranked): boolean {
  const rankA = a.position?.rank ?? "";
  const rankB = b.position?.rank ?? "";
  if (rankA < rankB) return !isClearlyLater(a, b);
  return rankA === rankB ? a.sentAt < b.sentAt : isClearlyLater(b, a);
}

function wasSentBefore(a: Ranked, b: Ranked): boolean {
  return a.sentAt < b.sentAt;
}

interface Entry<P> {
  readonly partition: P;
  readonly record: Ranked;
}

/** Keeps `entries` sorted with the earliest last, where it is cheap to remove. */
function insert<P>(entries: Entry<P>[], entry: Entry<P>, isBefore: (a: Ranked, b: Ranked) => boolean): void {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isBefore(entry.record, (entries[middle] as Entry<P>).record)) low = middle + 1;
    else high = middle;
  }
  // Each record is inserted and removed twice, and `splice` is slow on so few entries.
  for (let at = entries.length; at > low; at--) entries[at] = entries[at - 1] as Entry<P>;
  entries[low] = entry;
}

function remove<P>(entries: Entry<P>[], partition: P): void {
  let held = entries.pop();
  for (let at = entries.length - 1; held !== undefined && held.partition !== partition; at--) {
    const next = entries[at];
    entries[at] = held;
    held = next;
  }
}

/** Orders the records that partitions have read ahead. Each partition's own order is kept. */
export class Merge<T extends Ranked, P extends { readonly ahead: Lookahead<T> }> {
  /** Each partition's head, by when it was sent. */
  readonly #heads: Entry<P>[] = [];
  /** For each stream, its first event in each partition, by position. */
  readonly #firsts = new Map<string, Entry<P>[]>();

  /** How many streams are in sight, in any partition. */
  get streams(): number {
    return this.#firsts.size;
  }

  /** Only a partition's first event of each stream bears on what goes next. Once it shows all of those, looking further changes nothing. */
  hasSeenEnoughOf({ ahead }: P): boolean {
    return ahead.streams > 0 && ahead.streams === this.streams;
  }

  add(partition: P, record: T): void {
    partition.ahead.push(record);
    if (partition.ahead.length === 1) insert(this.#heads, { partition, record }, wasSentBefore);
    const stream = record.position?.stream;
    if (stream === undefined || partition.ahead.firstOf(stream) !== record) return;
    const firsts = this.#firsts.get(stream) ?? [];
    this.#firsts.set(stream, firsts);
    insert(firsts, { partition, record }, precedes);
  }

  /**
   * The partition whose head goes next. It starts from the head that was sent first, which keeps streams in step.
   * While another partition holds an earlier event of that head's stream, it turns to that partition.
   */
  next(): P | undefined {
    let chosen = this.#heads.at(-1)?.partition;
    // Two streams can wait for each other across shared partitions. Then no order is right, and one must give way.
    const tried: P[] = [];
    while (chosen !== undefined && !tried.includes(chosen)) {
      tried.push(chosen);
      const stream = chosen.ahead.head?.position?.stream;
      if (stream !== undefined) chosen = this.#firsts.get(stream)?.at(-1)?.partition;
    }
    return chosen;
  }

  /** Removes a partition's head. */
  take(partition: P): T | undefined {
    const { ahead } = partition;
    const taken = ahead.shift();
    if (taken === undefined) return undefined;
    remove(this.#heads, partition);
    if (ahead.head !== undefined) insert(this.#heads, { partition, record: ahead.head }, wasSentBefore);
    const stream = taken.position?.stream;
    if (stream === undefined) return taken;
    const firsts = this.#firsts.get(stream) ?? [];
    const record = ahead.firstOf(stream);
    remove(firsts, partition);
    if (record !== undefined) insert(firsts, { partition, record }, precedes);
    if (firsts.length === 0) this.#firsts.delete(stream);
    return taken;
  }
}
