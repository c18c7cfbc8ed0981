import type { Random } from "./random.js";

/** Each feature that a seed may have, with the share of seeds that draw it. */
const SHARES = {
  // The tables' rules.
  /** Several parents: a polymorphic column with `when`, or alternative columns. */
  parent_lists: 0.45,
  where: 0.35,
  claims: 0.45,
  shared: 0.3,
  /** Children of rows that can have several owners. */
  all_owners: 0.7,
  ignore_case: 0.2,
  cascades: 0.8,
  // What the database does.
  mysql: 0.35,
  accounts: 0.2,
  toast: 0.9,
  /** An update also leaves out a column that conditions read. */
  toast_conditions: 0.5,
  key_changes: 0.8,
  truncates: 0.7,
  /** A key is created again although children or claims named it before its delete. */
  reuse: 0.55,
  /** MySQL has text keys without `ignore_case`, so a child that is newer than its parent's delete parks. */
  mysql_text_keys: 0.4,
  /** Events name their transaction, and some transactions delete a row and create it again. */
  transactions: 0.5,
  failover: 0.2,
  invalid: 0.15,
  /** One seed may have both invalid events and a failover. */
  invalid_across_failover: 1,
  // How the log arrives.
  by_table: 0.33,
  by_key: 0.25,
  redelivery: 0.75,
  // What the operator does.
  late_tables: 0.12,
  /** Mappings come late, and are switched off, moved and ignored. Tenants are rebuilt. */
  mappings: 0.7,
  purges: 0.6,
  discards: 0.15,
  erasures: 0.15,
  /** An erasure may come while events wait for their table or for a new generation. */
  erasures_before_replay: 1,
  /** Tables withhold or hash columns, and rows have a credential. */
  policies: 0.25,
  history: 0.35,
  /** Policies, histories and the hash key change on the way, with and without a purge. */
  delivery_changes: 0.5,
  /** Loaded objects and deleted rows' records expire at once. */
  retention: 0.3,
  /** Once the stream is drained, some rows' earlier values are erased, and their events come again. */
  row_erasures: 0.12,
  // How the product runs.
  faults: 0.45,
  small_windows: 0.25,
  /** Lakes are checked for foreign values on unordered streams too, and ordered ones must retract nothing. */
  retraction: 1,
};

export type Trait = keyof typeof SHARES;
export type Traits = Readonly<Record<Trait, boolean>>;
export const TRAITS = Object.keys(SHARES) as Trait[];

export interface Limits {
  readonly with?: readonly Trait[];
  readonly without?: readonly Trait[];
}

/** Every trait is drawn whatever the limits, so that leaving one out changes no other. */
export function drawTraits(random: Random, limits: Limits): Traits {
  const has = {} as Record<Trait, boolean>;
  for (const trait of TRAITS) {
    has[trait] = (random.chance(SHARES[trait]) || !!limits.with?.includes(trait)) && !limits.without?.includes(trait);
  }
  has.by_table &&= !has.by_key;
  // These need a table's events in order, and cascades need the whole stream in order.
  has.key_changes &&= !has.by_key;
  has.failover &&= !has.by_key;
  has.cascades &&= has.mysql && isOrdered(has);
  // MySQL leaves no values out.
  has.toast &&= !has.mysql;
  has.toast_conditions &&= has.toast;
  has.mysql_text_keys &&= has.mysql;
  has.purges &&= has.mappings;
  has.invalid &&= has.invalid_across_failover || !has.failover;
  has.invalid_across_failover &&= has.invalid && has.failover;
  has.erasures &&= has.erasures_before_replay || !hasReplays(has);
  has.erasures_before_replay &&= has.erasures && hasReplays(has);
  has.delivery_changes &&= (has.policies || has.history) && !has.late_tables;
  // Otherwise an event could be older than the horizon when it first comes, and the oracle knows no horizon.
  has.retention &&= isOrdered(has) && !hasReplays(has) && !has.invalid;
  return has;
}

export const isOrdered = (has: Traits) => !has.by_table && !has.by_key;

/** Whether an event may wait in quarantine, and take effect only after later ones. */
export const hasReplays = (has: Traits) => has.failover || has.late_tables;
