import { looseName } from "../config/policies.js";
import { ownershipColumnsOf, POLICY_LISTS } from "../config/tables.js";
import type { RulesChange } from "../model/task.js";
import { isDelivered, treatmentOf } from "../policy/treatment.js";
import type { DeliveryChange } from "../state/chores.js";
import type { Definition, Setup } from "../state/setup.js";
import { tableFrom } from "../state/setup.js";
import type { Encoding } from "../values/encoding.js";

/** One way in which a table's rules differ from those in force. */
export interface Difference {
  readonly table: string;
  /** The key in the configuration. */
  readonly part:
    | "key"
    | "columns"
    | "store"
    | "parent"
    | "shared"
    | "claimed_by"
    | "where"
    | "ignore_case"
    | (typeof POLICY_LISTS)[number]
    | "hash_key"
    | "history";
  /**
   * - `identity` gives the stored rows other names, so they can only be dropped.
   * - `links` gives them their owners in another way.
   * - `claims` leaves that, and changes which are filtered, which claims count, or how keys compare.
   * - `delivery` leaves the owners, and changes what they get of a row.
   */
  readonly reach: "identity" | "links" | "claims" | "delivery";
  /** For `allow`, the columns that it no longer has. */
  readonly dropped?: readonly string[];
}

const same = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

function all({ tables, former }: Setup): Definition[] {
  return [...tables, ...former];
}

/** Pure. A table that has left the configuration is as it was. */
export function differencesOf(before: Setup, after: Setup): Difference[] {
  return all(before).flatMap((old) => {
    const now = after.tables.find(({ name }) => name === old.name);
    if (now === undefined) return [];
    const [oldColumns, newColumns] = [ownershipColumnsOf(tableFrom(old)), ownershipColumnsOf(tableFrom(now))];
    const inBoth = oldColumns.filter((column) => newColumns.includes(column));
    const parts: [
      Difference["part"],
      Difference["reach"],
      (one: Definition, other: Definition, setup: Setup) => unknown,
    ][] = [
      ["key", "identity", ({ key }): unknown => key],
      ["columns", "identity", (one, other): unknown => readings(one, other, same(old.key, now.key) ? old.key : [])],
      ["store", "links", ({ store }): unknown => store],
      ["parent", "links", ({ parents }): unknown => parents.map(({ table, via, when }) => [table, via, when])],
      ["shared", "links", ({ shared }): unknown => shared],
      [
        "claimed_by",
        old.isClaimed === now.isClaimed ? "claims" : "links",
        ({ name }, _, setup): unknown => claimsOn(name, setup),
      ],
      ["columns", "links", (one, other): unknown => readings(one, other, inBoth)],
      ["where", "claims", ({ where }): unknown => where],
      ["ignore_case", "claims", ({ ignoreCase }): unknown => ignoreCase],
      ...POLICY_LISTS.map((list): (typeof parts)[number] => [list, "delivery", ({ policy }): unknown => policy[list]]),
      [
        "hash_key",
        "delivery",
        ({ policy }, other): unknown => (policy.hash && other.policy.hash ? policy.secret : null),
      ],
      ["history", "delivery", ({ history }): unknown => history],
    ];
    return parts
      .filter(([, , read]) => !same(read(old, now, before), read(now, old, after)))
      .map(([part, reach]) => ({
        table: old.name,
        part,
        reach,
        dropped: part === "allow" ? noLongerAllowed(old, now) : undefined,
      }));
  });
}

function noLongerAllowed({ policy }: Definition, now: Definition): string[] {
  return (policy.allow ?? []).filter((column) => !isDelivered(treatmentOf(tableFrom(now), column, true)));
}

/** The tables that are delivered otherwise than before. One that is added may have been delivered once, and been removed. */
export function deliveryChanges(before: Setup, after: Setup, differences: readonly Difference[]): DeliveryChange[] {
  return after.tables.flatMap((now) => {
    const old = all(before).find(({ name }) => name === now.name);
    if (old !== undefined && !differences.some(({ table, reach }) => table === now.name && reach === "delivery"))
      return [];
    const [was, is] = [(old?.policy.hash ?? []).map(looseName), (now.policy.hash ?? []).map(looseName)];
    const isSameKey = old?.policy.secret === now.policy.secret;
    const changed = [...new Set([...was, ...is])].filter(
      (column) => !(isSameKey && was.includes(column) && is.includes(column)),
    );
    return { table: now.name, rules: now, changed, endsHistory: old?.history === true && !now.history };
  });
}

function claimsOn(target: string, setup: Setup): string[] {
  const entries = all(setup).flatMap(({ name, claims }) =>
    claims.flatMap(({ table, via, when }) => (table === target ? JSON.stringify([name, via, when]) : [])),
  );
  return entries.sort();
}

/** A decimal's precision only decides whether it can be read, and so does naming a form where either was taken. */
function readings(one: Definition, other: Definition, columns: readonly string[]): unknown {
  const formOf = (type: Encoding | undefined): string | undefined => (type?.kind === "decimal" ? type.text : undefined);
  return columns.map((column) => {
    const [type, otherType] = [one, other].map(({ numbers }) => numbers.find(([name]) => name === column)?.[1]);
    return type && [type.kind === "decimal" ? type.scale : type.kind, formOf(type) ?? formOf(otherType)];
  });
}

/** The tables whose images must be read again, for these differences. */
export function tablesToReread(
  before: Setup,
  after: Setup,
  differences: readonly Difference[],
): Pick<RulesChange, "links" | "claims"> {
  const named = (test: (one: Difference) => boolean): string[] => [
    ...new Set(differences.filter(test).map(({ table }) => table)),
  ];
  const renamed = named(({ part, reach }) => reach === "identity" || part === "ignore_case");
  const known = new Map(all(before).map((one) => [one.name, one]));
  const referrers = all(after).filter(
    ({ name, claims, parents }) =>
      !same(claims, known.get(name)?.claims ?? claims) ||
      [...claims, ...parents].some(({ table }) => renamed.includes(table)),
  );
  return {
    links: named(({ reach }) => reach === "links"),
    claims: [...named(({ reach }) => reach === "claims"), ...referrers.map(({ name }) => name)],
  };
}
