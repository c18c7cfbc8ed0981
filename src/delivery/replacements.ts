import type { RawLine } from "../lake/edit.js";
import { hasVersion } from "../warehouse/history.js";

// A void line is replaced by one that always gets a history entry, since the void line's is about to go. But the row may be sent
// again between the two, with no event: by a rebuild, or because its history is turned on. That line gets an entry too whenever the
// history lacks the void one, and the version would then be there twice. So the replacement supersedes it.

interface Entry {
  readonly order: number;
  readonly at: number | null;
}

/** Goes through one source's raw lines in order, and tells which history entries a later line supersedes. Pure. */
export class Replacements {
  /** For each row that has had no event or removal since a void line, the entries that it has had since. */
  readonly #sinceVoid = new Map<string, Entry[]>();

  /** Takes the next line of the row `name`, and gives the orders of the entries that it supersedes. */
  supersededBy(name: string, line: RawLine, isVoid: boolean): number[] {
    const { order, at = null } = line;
    if (line.op === "remove" || line.position) this.#sinceVoid.delete(name);
    const entries = this.#sinceVoid.get(name);
    if (isVoid && line.op === "upsert") this.#sinceVoid.set(name, entries ?? []);
    if (isVoid || entries === undefined || order === undefined) return [];
    const superseded = line.restates ? [] : entries.filter((entry) => hasVersion({ op: "upsert", at: entry.at }, at));
    entries.push({ order, at });
    return superseded.map((entry) => entry.order);
  }
}
