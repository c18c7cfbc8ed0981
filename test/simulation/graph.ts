import type { Random } from "./random.js";
import type { Traits } from "./traits.js";

export type Value = string | number | boolean | null;
export type Values = Readonly<Record<string, Value>>;
export type Condition = Readonly<Record<string, Value | readonly Value[]>>;

/** `caseless` is text in a table with `ignore_case`. */
export type KeyType = "number" | "guid" | "text" | "caseless";

/** The column `via` holds a key of `target`. */
export interface Reference {
  readonly target: Table;
  readonly via: string;
  readonly when?: Condition;
  readonly cascades?: boolean;
}

/** Every table has the columns id, kind, flag, mark and note. It may have store_id, and has one for each `via`. */
export interface Table {
  readonly name: string;
  readonly keyType: KeyType;
  hasStore: boolean;
  where?: Condition;
  /** An empty condition always holds. */
  shared?: Condition;
  isClaimed: boolean;
  hasSeveralOwners: boolean;
  readonly parents: Reference[];
  /** What this table's rows claim. */
  readonly claims: Reference[];
}

const NAMES = ["ant", "bee", "cow", "doe", "eel", "fox"];
const FILTERS: Condition[] = [
  { flag: true },
  { kind: ["a", "b"] },
  { kind: ["a", null] },
  { flag: 1, kind: ["a", "b"] },
];
const CLAIM_CONDITIONS: Condition[] = [{ kind: "a" }, { kind: ["b", null] }, { flag: true }];

/** Each table gets its owners only from those before it, so there is no cycle, and any first few can be configured. */
export function drawGraph(random: Random, has: Traits): Table[] {
  const keyTypes: KeyType[] = ["number", "guid"];
  if (!has.mysql || has.mysql_text_keys) keyTypes.push("text", "text");
  if (has.ignore_case) keyTypes.push("caseless", "caseless", "caseless", "caseless");
  // One column can name rows of two tables only if their keys are alike.
  const usualKeyType = random.pick(keyTypes);
  const tables: Table[] = [];
  for (const name of NAMES.slice(0, random.between(2, NAMES.length))) {
    const keyType = random.chance(0.65) ? usualKeyType : random.pick(keyTypes);
    const table = {
      name,
      keyType,
      hasStore: false,
      isClaimed: false,
      hasSeveralOwners: false,
      parents: [],
      claims: [],
    };
    drawRules(table, tables, random, has);
    tables.push(table);
  }
  return tables;
}

function drawRules(table: Table, earlier: readonly Table[], random: Random, has: Traits) {
  if (has.where && random.chance(0.4)) table.where = random.pick(FILTERS);
  if (has.claims && earlier.length > 0 && random.chance(0.4)) {
    table.isClaimed = table.hasSeveralOwners = true;
    for (let entries = random.pick([1, 1, 2, 3]); entries > 0; entries--) {
      const when = random.chance(0.35) ? random.pick(CLAIM_CONDITIONS) : undefined;
      random.pick(earlier).claims.push({ target: table, via: `${table.name}_${entries}`, when });
    }
    return;
  }
  if (has.shared && earlier.length > 0 && random.chance(0.2)) {
    table.shared = {};
    table.hasSeveralOwners = true;
    return;
  }
  const candidates = earlier.filter((one) => has.all_owners || !one.hasSeveralOwners);
  if (candidates.length > 0 && random.chance(0.85)) table.parents.push(...drawParents(candidates, random, has));
  table.hasStore = table.parents.length === 0 || random.chance(0.5);
  if (has.shared && random.chance(0.25)) {
    table.shared = table.hasStore && random.chance(0.5) ? { store_id: null } : { kind: ["b", null] };
  }
  table.hasSeveralOwners = !!table.shared || table.parents.some(({ target }) => target.hasSeveralOwners);
}

function drawParents(candidates: readonly Table[], random: Random, has: Traits): Reference[] {
  const cascading = candidates.filter(() => has.cascades && random.chance(0.8));
  const to = (target: Table, via: string, when?: Condition) => ({
    target,
    via,
    when,
    cascades: cascading.includes(target),
  });
  // Preferring the last table makes long chains.
  const first = random.chance(0.5) ? candidates.at(-1) : random.pick(candidates);
  if (!has.parent_lists || random.chance(0.3)) return [to(first, "up")];
  const alternative = to(random.pick(candidates), "alt");
  if (random.chance(0.4)) return [to(first, "up"), alternative];
  const second = random.pick(candidates.filter(({ keyType }) => keyType === first.keyType));
  const polymorphic = [to(first, "up", { kind: "a" }), to(second, "up", { kind: ["b", null] })];
  return random.chance(0.3) ? [...polymorphic, alternative] : polymorphic;
}

/** The tables as a configuration file has them. */
export function writtenRules(tables: readonly Table[]): Record<string, object> {
  const rulesOf = (table: Table) => {
    const parent = table.parents.map(({ target, via, when, cascades }) => ({
      table: target.name,
      via,
      ...(when && { when }),
      ...(cascades && { on_delete: "cascade" }),
      ...(target.hasSeveralOwners && { all_owners: true }),
    }));
    const claimed_by = tables.flatMap(({ name, claims }) =>
      claims
        .filter(({ target }) => target === table)
        .map(({ via, when }) => ({ table: name, via, ...(when && { when }) })),
    );
    return {
      key: "id",
      ...(table.keyType === "caseless" && { ignore_case: true }),
      ...(table.where && { where: table.where }),
      ...(table.hasStore && { store: "store_id" }),
      ...(parent.length > 0 && { parent }),
      ...(table.shared && { shared: Object.keys(table.shared).length === 0 || { when: table.shared } }),
      ...(table.isClaimed && { claimed_by }),
    };
  };
  return Object.fromEntries(tables.map((table) => [table.name, rulesOf(table)]));
}
