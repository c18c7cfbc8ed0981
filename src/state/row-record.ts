import { flat } from "../base/flat.js";
import type { Link } from "../model/link.js";
import { BY_PARENT, CLAIMED, NO_LINK, SHARED } from "../model/link.js";
import type { Stamp, Version } from "../model/version.js";
import { Copies } from "../ownership/copies.js";
import type { ClaimState, Exposure, Move } from "../ownership/row.js";
import { Row } from "../ownership/row.js";
import { concernsTruncate } from "../ownership/truncate.js";
import type { SourceCatalog } from "../rows/catalog.js";
import type { Content, Doubts, Folded, Held, Past } from "../rows/content.js";
import { DELETED } from "../rows/content.js";
import type { Scope } from "../rows/scope.js";
import type { Value } from "./sql.js";

// How a row is stored. What a query filters on has a column. The rest is JSON: `newest` for what every row has, and `extra`
// for what few have, so that the common row is short. Stores, tenants and shapes go by their number in `names`.

export const FIXED: readonly string[] = ["id", "scope_id", "key_hash"];
export const COMMON: readonly string[] = [
  ...FIXED,
  "parent_id",
  "store_id",
  "tenant_id",
  "live",
  "row_key",
  "newest",
  "image",
];
const RARE: readonly string[] = ["cause_id", "extra", "held_image"];

export const ROW_COLUMNS: readonly string[] = [...COMMON, ...RARE];

/**
 * The column `live`. A row is `gone` if it is deleted, and a truncate has nothing to learn from it. The index by store has the
 * column ahead of the store, so that a scan can leave out any number of those rows at no cost.
 */
export const STANDING = { live: 1, notLive: 0, gone: -1 } as const;
export type Standing = (typeof STANDING)[keyof typeof STANDING];

export type StoredRow = [
  id: number,
  scopeId: number,
  hash: number,
  parentId: number | null,
  storeId: number | null,
  tenantId: number,
  live: number,
  key: string,
  newest: string,
  image: string | null,
  causeId: number | null,
  extra: string | null,
  heldImage: string | null,
  size: number,
];

/** The arrival is kept as its distance from the row's id, which is short. `link` is a store's number, or is in `LINKS`. */
export type Newest = [
  rank: string | null,
  time: number | null,
  arrival: number,
  link: number,
  shape: number,
  latest?: number | null,
  ordinal?: number,
];

/** For a row that has had no event. */
export const NO_EVENT = "[]";

/** By their number, negated. */
export const LINKS: readonly Link[] = [BY_PARENT, NO_LINK, SHARED, CLAIMED];

/** A state without its image, which has a column. A live row with nothing stale, and a plainly deleted one, need none. */
type StoredContent =
  | { readonly state: "live"; readonly stale?: readonly string[] }
  | { readonly state: "cascaded"; readonly by: Stamp }
  | { readonly state: "set_aside" }
  | Extract<Content, { state: "deleted" | "former" }>;

export interface Extra {
  /** Of a held row, the state before. */
  readonly content?: StoredContent;
  /** The shape is that of the held image, and null if the row is deleted. */
  readonly folded?: readonly [
    shape: number | null,
    position: string,
    parked: number,
    quarantined: number,
    lastTry: string,
    moved: boolean,
    rare?: Partial<Pick<Folded, "arrival" | "deletion" | "unrecorded">>,
  ];
  readonly doubts?: Doubts;
  readonly past?: Past;
  readonly filtered?: true;
  /** The column on which an unknown link depends. */
  readonly undecided?: string;
  readonly move?: Move;
  readonly exposure?: Exposure;
  /** Its former holders, apart from the tenant in its own column. */
  readonly had?: readonly number[] | "any";
  readonly claims?: readonly (readonly [target: number, life: number | null, since: Version | null])[];
  readonly counted?: readonly (readonly [store: number, ClaimState])[];
  /** Set if it has copies or tallies, which are in `row_owners`. */
  readonly owners?: true;
  readonly joint?: true;
}

export const ONLY_OWNERS: string = JSON.stringify({ owners: true } satisfies Extra);

export interface RowRecord {
  readonly id: number;
  readonly scopeId: number;
  readonly parentId: number | null;
  readonly storeId: number;
  readonly extra: Extra | undefined;
  /** Null at first if they are large. */
  readonly image: string | null;
  readonly heldImage: string | null;
  /** The bytes of both. */
  readonly size: number;
  readonly stored: StoredRow;
}

export function toRecord(stored: StoredRow): RowRecord {
  const [id, scopeId, , parentId, storeId, , , , , image, , extra, heldImage, size] = stored;
  return {
    id,
    scopeId,
    parentId,
    storeId: storeId ?? 0,
    extra: extra === null ? undefined : JSON.parse(extra),
    image,
    heldImage,
    size,
    stored,
  };
}

/** For writing a record as it was read, once it has its images. */
export function storedValuesOf({ stored, image, heldImage }: RowRecord): Value[] {
  return ROW_COLUMNS.map((column, at) =>
    column === "image" ? image : column === "held_image" ? heldImage : (stored[at] ?? null),
  );
}

/** Everything but the parent, the claims and the owners, which are other records. */
export function toRow(record: RowRecord, scope: Scope, catalog: SourceCatalog): Row {
  const { id, extra } = record;
  const [, , hash, , , tenantId, live, key, newest, , causeId] = record.stored;
  const text = (nameId: number): string | null => catalog.texts.get(nameId) ?? null;
  const row = new Row(id, scope, key, hash, true);
  row.storedParentId = record.parentId;
  row.doubts = extra?.doubts ?? null;
  row.past = extra?.past ?? null;
  if (newest === NO_EVENT) return row;
  const [rank, time, arrival, link, shape, latest = time, ordinal = 0]: Newest = JSON.parse(newest);
  row.rank = rank;
  row.time = time;
  row.latest = latest;
  row.arrival = id + arrival;
  row.ordinal = ordinal;
  row.link = link > 0 ? { kind: "store", store: text(link) ?? "" } : (LINKS[-link] ?? NO_LINK);
  row.store = text(record.storeId);
  row.tenant = text(tenantId);
  row.cause = catalog.causes.get(causeId ?? 0) ?? null;
  const content = contentOf(extra?.content ?? (live === STANDING.live ? LIVE : DELETED), record.image, text(shape));
  row.content = content;
  if (extra?.had === "any") row.formerHolders = "any";
  else if (extra?.had !== undefined || live !== STANDING.live)
    row.formerHolders = [...(extra?.had ?? []), tenantId].flatMap((one) => text(one) ?? []);
  if (extra === undefined) return row;
  if (extra.folded !== undefined) {
    const [heldShape, position, parked, quarantined, lastTry, moved, rare] = extra.folded;
    const { arrival = row.arrival, deletion, unrecorded } = rare ?? {};
    row.folded = { arrival, position, moved, parked, quarantined, lastTry, deletion, unrecorded };
    if (heldShape !== null)
      row.content = { state: "held", image: record.heldImage ?? "", shape: text(heldShape), before: content };
    row.hasStoredHeld = true;
  }
  if (extra.undecided !== undefined) row.link = { kind: "unknown", column: extra.undecided };
  row.filtered = extra.filtered === true;
  row.move = extra.move ?? null;
  row.exposure = extra.exposure ?? null;
  row.copies = extra.joint ? new Copies() : null;
  row.counted = extra.counted ? new Map(extra.counted.map(([store, state]) => [text(store) ?? "", state])) : null;
  return row;
}

const LIVE: StoredContent = { state: "live" };

function contentOf(stored: StoredContent, image: string | null, shape: string | null): Held["before"] {
  switch (stored.state) {
    case "live":
      return { state: "live", image: image ?? "", shape, stale: stored.stale };
    case "cascaded":
      return { ...stored, values: image === null ? null : { image, shape } };
    case "set_aside":
      return { ...stored, image };
    default:
      return stored;
  }
}

/** The common columns, and then the rare ones if any of those has a value. */
export function toValues(row: Row, catalog: SourceCatalog): Value[] {
  const { id, held, isUnseen } = row;
  const content = held?.before ?? (row.content as Held["before"]);
  const values = content.state === "cascaded" ? content.values : content.state === "live" ? content : null;
  const columns: Value[] = [
    id,
    row.scope.id,
    row.hash,
    row.parent?.id ?? null,
    // No scan looks for a row that has had no event.
    isUnseen ? null : catalog.nameId(row.store),
    catalog.nameId(row.tenant),
    content.state === "live" ? STANDING.live : concernsTruncate(row) ? STANDING.notLive : STANDING.gone,
    row.key,
    isUnseen ? NO_EVENT : newestOf(row, catalog, values?.shape ?? null),
    content.state === "set_aside" ? content.image : (values?.image ?? null),
  ];
  const extra = extraOf(row, content, catalog);
  if (extra !== null || row.cause !== null) columns.push(row.cause?.id ?? null, extra, held?.image ?? null);
  return columns;
}

function newestOf(
  { id, rank, time, latest, arrival, ordinal, link }: Row,
  catalog: SourceCatalog,
  shape: string | null,
): string {
  const number =
    link.kind === "store"
      ? catalog.nameId(link.store)
      : link === BY_PARENT
        ? 0
        : -LINKS.findIndex(({ kind }) => kind === link.kind);
  // A `Newest`, written by hand, as this is done for every row. A rank needs no escapes.
  const rest = latest !== time || ordinal !== 0 ? `,${latest},${ordinal}` : "";
  return flat(
    `[${rank === null ? rank : `"${rank}"`},${time},${arrival - id},${number},${catalog.nameId(shape)}${rest}]`,
  );
}

function extraOf(row: Row, content: Held["before"], catalog: SourceCatalog): string | null {
  const { folded, doubts, past, filtered, link, move, exposure, claims, counted, copies, tallies } = row;
  const stored = storedContentOf(content);
  const undecided = link.kind === "unknown" ? link.column : undefined;
  const had = hadOf(row, catalog);
  const isPlain =
    (stored ?? had ?? folded ?? doubts ?? past ?? undecided ?? move ?? exposure ?? copies ?? tallies) === null;
  if (isPlain && !filtered && claims.length === 0) return null;
  const extra: Extra = {
    content: stored,
    folded: folded ? foldedOf(row, folded, catalog) : undefined,
    doubts: doubts ?? undefined,
    past: past ?? undefined,
    filtered: filtered || undefined,
    undecided,
    move: move ?? undefined,
    exposure: exposure ?? undefined,
    had,
    claims: claims.length === 0 ? undefined : claims.map(({ target, life, since }) => [target.id, life, since]),
    counted: counted?.size ? [...counted].map(([store, state]) => [catalog.nameId(store), state]) : undefined,
    owners: copies?.size || tallies?.size ? true : undefined,
    joint: copies === null ? undefined : true,
  };
  return JSON.stringify(extra);
}

function foldedOf(row: Row, folded: Folded, catalog: SourceCatalog): Extra["folded"] {
  const { position, parked, quarantined, lastTry, moved, arrival, deletion, unrecorded } = folded;
  const common = [row.held && catalog.nameId(row.held.shape), position, parked, quarantined, lastTry, moved] as const;
  const isCommon = arrival === row.arrival && (deletion ?? unrecorded) === undefined;
  return isCommon ? common : [...common, { arrival, deletion, unrecorded }];
}

function hadOf({ formerHolders, tenant }: Row, catalog: SourceCatalog): Extra["had"] {
  if (formerHolders === "any") return formerHolders;
  const others = formerHolders.length === 0 ? formerHolders : formerHolders.filter((one) => one !== tenant);
  return others.length === 0 ? undefined : others.map((one) => catalog.nameId(one));
}

function storedContentOf(content: Held["before"]): StoredContent | undefined {
  switch (content.state) {
    case "unseen":
      return undefined;
    case "live":
      return content.stale && { state: "live", stale: content.stale };
    case "deleted":
      return (content.at ?? content.transaction ?? content.lastUpsert) === undefined ? undefined : content;
    case "cascaded":
      return { state: "cascaded", by: content.by };
    case "set_aside":
      return { state: "set_aside" };
    case "former":
      return content;
  }
}

/** A row's copy and tally for one store, each as JSON. */
export type StoredOwner = [rowId: number, storeId: number, copy: string | null, tally: string | null];

export function addOwner(row: Row, [, storeId, copy, tally]: StoredOwner, catalog: SourceCatalog): void {
  const store = catalog.texts.get(storeId) ?? "";
  if (copy !== null) row.copies?.add({ store, ...JSON.parse(copy) });
  if (tally !== null) row.tallies = (row.tallies ?? new Map()).set(store, JSON.parse(tally));
}

/** Undefined if the row has neither for that store. */
export function ownerValues(row: Row, store: string, catalog: SourceCatalog): Value[] | undefined {
  const [copy, tally] = [row.copies?.get(store), row.tallies?.get(store)];
  if (copy === undefined && tally === undefined) return undefined;
  const texts = [copy && { ...copy, store: undefined }, tally].map((one) => (one ? JSON.stringify(one) : null));
  return [row.id, catalog.nameId(store), row.scope.id, ...texts];
}
