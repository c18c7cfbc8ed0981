import { groupBy } from "../base/group-by.js";
import { versionOf } from "../decode/version.js";
import type { LineEdit, RawLine } from "../lake/edit.js";
import type { RawRef } from "../lake/lines.js";
import { membersOf, withMembers } from "../lake/lines.js";
import type { Retraction } from "../model/delivery.js";
import type { Reconfirm } from "../model/task.js";
import type { Generation, Version } from "../model/version.js";
import { compareVersions } from "../model/version.js";
import { erasedKey, isErasedKey } from "../rows/keys.js";
import { isObject } from "../values/json.js";
import { hasVersion } from "../warehouse/history.js";
import { Replacements } from "./replacements.js";
import { Spellings, type WholeRetraction } from "./spellings.js";

const nameOf = (account: string, table: string, key = ""): string => JSON.stringify([account, table, key]);
const digestsOf = (key: string): string[] => [erasedKey(key, []), erasedKey(key, ["caseless"])];

/**
 * Goes through one source's lines in the order in which they were made, and tells which of them some retractions make void.
 * `ownership/grounds.ts` has the reasoning. Pure.
 */
export class VoidLines {
  /** The void upserts so far, in raw objects. */
  count = 0;
  /** By table, the history entries of the lines that go, apart from those that a retraction itself names. */
  readonly entries: Map<string, Set<number>> = new Map();
  readonly spellings: Spellings;
  readonly #byRow: ReadonlyMap<string, readonly Retraction[]>;
  readonly #hasErasedKeys: boolean;
  #byDigest: ReadonlyMap<string, readonly (readonly [string, Retraction])[]> | undefined;
  readonly #onClaims: readonly Retraction[];
  /** The rows whose last upsert so far is void. `isNew` says that none of their lines is left, since they were last new. */
  readonly #open = new Map<string, { readonly isNew: boolean }>();
  /** The rows whose last history entry so far is void. If its line only restated the row, the history may have left it out. */
  readonly #voidEntries = new Map<string, { readonly at: number | null; readonly restates: boolean }>();
  /** The rows whose version has since been only restated, which their history leaves out for the void entry. */
  readonly #restated = new Set<string>();
  /** The rows that a rebuild has repeated, in a line that stays. */
  readonly #repeated = new Set<string>();

  constructor(
    private readonly source: string,
    private readonly retractions: readonly Retraction[],
    private readonly generationsOf: (account: string) => readonly Generation[],
  ) {
    this.#byRow = groupBy(retractions, ({ account, table, key }) => nameOf(account, table, key));
    this.spellings = new Spellings(retractions);
    this.#hasErasedKeys = retractions.some(({ key = "" }) => isErasedKey(key));
    this.#onClaims = retractions.filter((one) => (one.ended === "link" || one.ended === "claim") && one.bearsOnClaims);
  }

  /** The rows that the tenant has by a void line, and no later one. Those that the line only `restated` are listed apart. */
  get unconfirmed(): Record<"replaced" | "restated", Reconfirm["rows"]> {
    const rows: Record<"replaced" | "restated", Reconfirm["rows"]> = { replaced: [], restated: [] };
    for (const name of new Set([...this.#open.keys(), ...this.#restated]))
      rows[this.#voidEntries.get(name)?.restates ? "restated" : "replaced"].push(JSON.parse(name));
    return rows;
  }

  readonly edit: LineEdit = (line, text) => {
    const edited = this.#edit(line, text);
    if (edited === null) this.#noteEntry(line);
    return edited;
  };

  /**
   * An edit that must go through all the lines before `edit` does, as only a void line shows that some later lines must go too. If it
   * went first, and those had to wait for their load, or the loader crashed, they would stay for good. So this removes the repeats of
   * void lines, and notes the entries that a replacement supersedes.
   */
  firstEdit(): LineEdit {
    const rehearsal = new VoidLines(this.source, this.retractions, this.generationsOf);
    const replacements = new Replacements();
    return (line, text) => {
      const goes = rehearsal.#edit(line, text) === null;
      if (line.cause !== undefined || (line.source ?? this.source) !== this.source) return text;
      const name = nameOf(line.account, line.table, line.key);
      for (const order of replacements.supersededBy(name, line, goes)) this.#noteEntry({ ...line, order });
      if (!goes || !line.repeat) return text;
      this.#noteEntry(line);
      return null;
    };
  }

  #noteEntry(line: RawLine): void {
    const { order, table } = line;
    if (order !== undefined && !this.#wholeOf(line).some(({ through }) => order <= through))
      this.entries.set(table, (this.entries.get(table) ?? new Set<number>()).add(order));
  }

  #edit(line: RawLine, text: string): string | null {
    if ((line.source ?? this.source) !== this.source) return text;
    const name = nameOf(line.account, line.table, line.key);
    // A failed row's line is a copy of a raw one. A repeat gives no grounds, so its copy goes if no repeat of the row has stayed.
    if (line.cause !== undefined)
      return this.#isVoid(line, text) || (line.repeat && !this.#repeated.has(name)) ? null : text;
    const open = this.#open.get(name);
    this.#open.delete(name);
    // A restated version that is later than the void one has an entry of its own, as when a suspended claim opens again.
    const entry = this.#voidEntries.get(name);
    const isLeftOut =
      line.restates && entry !== undefined && hasVersion({ op: "upsert", at: entry.at }, line.at ?? null);
    if (isLeftOut) this.#restated.add(name);
    else {
      this.#restated.delete(name);
      this.#voidEntries.delete(name);
    }
    // A removal names the row's key, which the tenant should not have had either.
    if (line.op === "remove") return open?.isNew ? null : text;
    const isSuperseded = line.order !== undefined && this.entries.get(line.table)?.has(line.order);
    if (this.#isVoid(line, text) || (line.repeat && open !== undefined) || isSuperseded) {
      this.count++;
      if (line.order !== undefined && !isLeftOut)
        this.#voidEntries.set(name, { at: line.at ?? null, restates: line.restates === true });
      this.#open.set(name, { isNew: line.new ?? open?.isNew ?? this.#goesWhole(line) });
      return null;
    }
    if (line.repeat) this.#repeated.add(name);
    return open?.isNew && !line.new ? withMembers(text, { new: true }) : text;
  }

  /** Such a retraction takes all of the row's earlier lines. */
  #goesWhole(line: RawLine): boolean {
    return this.#wholeOf(line).some(({ id }) => id > (line.after ?? 0));
  }

  #wholeOf({ account, table, key }: RawLine): WholeRetraction[] {
    const all = [...this.#about(account, table, key), ...(this.#byRow.get(nameOf(account, table)) ?? [])];
    return [...all.filter((one) => one.ended === "all"), ...this.spellings.of(account, table, key)];
  }

  /** An erasure leaves a row with only a digest of its key, so a line and a retraction may name one row in different ways. */
  #about(account: string, table: string, key: string): readonly Retraction[] {
    if (!this.#hasErasedKeys && !isErasedKey(key)) return this.#byRow.get(nameOf(account, table, key)) ?? [];
    this.#byDigest ??= groupBy(
      this.retractions.flatMap((one) =>
        digestsOf(one.key ?? "").map((digest) => [nameOf(one.account, one.table, digest), one] as const),
      ),
      ([name]) => name,
    );
    return digestsOf(key).flatMap(
      (digest) => this.#byDigest?.get(nameOf(account, table, digest))?.map(([, one]) => one) ?? [],
    );
  }

  #isVoid(line: RawLine, text: string): boolean {
    const { account, table, key, path = [], claim = [], after = 0 } = line;
    const of = ([table, key]: RawRef): readonly Retraction[] => this.#about(account, table, key);
    if (this.#goesWhole(line)) return true;
    const concerned = [[table, key] as const, ...path, ...(claim === "some" ? [] : claim)].some(
      (one) => of(one).length > 0,
    );
    const start = concerned || claim === "some" ? startOf(line, text) : undefined;
    if (start === undefined) return false;
    const disproves = (one: Retraction, kinds: readonly Retraction["ended"][]): boolean =>
      one.ended !== "all" &&
      kinds.includes(one.ended) &&
      one.id > after &&
      one.account === account &&
      compareVersions(start, one.at, this.generationsOf(account)) > 0;
    return (
      of([table, key]).some((one) => disproves(one, ["values", "link"])) ||
      path.flatMap(of).some((one) => disproves(one, ["link"])) ||
      (claim === "some" ? this.#onClaims : claim.flatMap(of)).some((one) => disproves(one, ["link", "claim"]))
    );
  }
}

/** The version since which a line's grounds had held. Undefined if it has none. */
function startOf({ since, path }: RawLine, text: string): Version | undefined {
  if (since !== undefined) return { rank: since[0], time: since[1] };
  // Read again, as a position can have more digits than a number holds.
  const { position } = membersOf(text);
  return path?.length && isObject(position) ? versionOf(position, "u") : undefined;
}
