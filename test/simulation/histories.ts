import { type Entry, isUpsert } from "./log.js";

/** A part of the log: what had been committed by some time, or what had arrived by then. */
export interface View {
  readonly by: "order" | "arrival";
  readonly upTo: number;
  /** Leaves out the invalid events from this place in the log on. */
  readonly hidesInvalidFrom?: number;
}

export const hides = ({ hidesInvalidFrom = Infinity }: View, entry: Entry) =>
  entry.isInvalid && entry.order >= hidesInvalidFrom;
const shows = (view: View, entry: Entry) => entry[view.by] <= view.upTo && !hides(view, entry);

/** Where a key was used again. */
export interface Rebirth {
  /** The old life's last upsert. None if a truncate came before the key's first row. */
  readonly last: Entry | undefined;
  /** The deletes and truncates in between. None if only the create shows that there was one. */
  readonly removals: readonly Entry[];
  readonly first: Entry;
}

/** The log, arranged by row. */
export class Histories {
  /** Each row's entries and its table's truncates, in commit order. */
  readonly #byRow = new Map<string, Entry[]>();
  /** The upserts that claim each row. */
  readonly #claims = new Map<string, Entry[]>();
  readonly #truncates: Entry[] = [];

  add(entries: readonly Entry[]) {
    for (const entry of entries) {
      const inSameTable = (other: Entry) => other.table === entry.table && other.account === entry.account;
      if (entry.op === "t") {
        this.#truncates.push(entry);
        for (const history of this.#byRow.values()) if (inSameTable(history[0])) history.push(entry);
        continue;
      }
      const { id, links } = entry.row;
      if (!this.#byRow.has(id)) this.#byRow.set(id, this.#truncates.filter(inSameTable));
      this.#byRow.get(id).push(entry);
      if (isUpsert(entry)) for (const { id } of links.claims) this.#claims.set(id, [...this.claimsOn(id), entry]);
    }
  }

  ids() {
    return this.#byRow.keys();
  }

  of(id: string): readonly Entry[] {
    return this.#byRow.get(id) ?? [];
  }

  claimsOn(id: string): readonly Entry[] {
    return this.#claims.get(id) ?? [];
  }

  newest(id: string, view: View, counts: (entry: Entry) => boolean = () => true) {
    return this.of(id).findLast((entry) => shows(view, entry) && counts(entry));
  }

  /** The deletes and truncates since the row's last upsert. */
  removals(id: string, view: View) {
    const after = this.newest(id, view, isUpsert)?.order ?? -1;
    return this.of(id).filter((entry) => entry.order > after && shows(view, entry));
  }

  rebirths(id: string, view: View): Rebirth[] {
    const found: Rebirth[] = [];
    let last: Entry | undefined;
    let removals: Entry[] = [];
    for (const entry of this.of(id)) {
      if (!shows(view, entry)) continue;
      if (!isUpsert(entry)) {
        removals.push(entry);
        continue;
      }
      const isNew = removals.length > 0 ? removals[0].transaction !== entry.transaction : last && entry.op === "c";
      if (isNew) found.push({ last, removals, first: entry });
      last = entry;
      removals = [];
    }
    return found;
  }
}
