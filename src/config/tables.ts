import { createHmac } from "node:crypto";
import { z } from "zod";
import { groupBy } from "../base/group-by.js";
import { DECLARED_TYPES, parseDeclaredType } from "../values/declared-type.js";
import { label, readFlag, text } from "./fields.js";

function oneOrMore(what: string): z.ZodType<string[], string | string[]> {
  return z
    .union([text, z.array(text).min(1)], { error: `expected a ${what} name, or a list of them` })
    .transform((value): string[] => [value].flat());
}

const columns = oneOrMore("column");

const declaredType = z
  .string()
  .regex(/^(?!.*\(\d+$)/, { error: 'a comma ends a value inside { }. Write "decimal(12,2)" in quotes', abort: true })
  .refine((value) => parseDeclaredType(value) !== undefined, `expected one of ${DECLARED_TYPES}`);

const EMPTY_LIST = "is an empty list. Add an entry, or remove it";

const value = z.union([z.string(), z.number(), z.boolean(), z.null()]);

/** For each column, the values of which it must have one. In order of the columns' names. */
export type Condition = readonly (readonly [column: string, values: readonly (string | null)[]])[];

const condition = z
  .record(
    text,
    z.union([value, z.array(value).min(1, EMPTY_LIST)], { error: "expected a value, a list of values or null" }),
    { error: "expected columns and their values, such as { private: false }" },
  )
  .refine((columns) => Object.keys(columns).length > 0, "names no column. Name one, or remove it")
  .transform((columns): Condition => {
    const texts = (values: unknown): (string | null)[] => [values].flat().map((one) => (one === null ? one : `${one}`));
    return Object.keys(columns)
      .sort()
      .map((column) => [column, texts(columns[column])]);
  });

const flag = z.preprocess(readFlag, z.boolean({ error: "expected true or false" }));

const NOT_A_REFERENCE = { error: "expected { table: TABLE, via: COLUMN }" };

const reference = {
  table: text,
  via: columns,
  when: condition.optional().describe("What the row that holds via must satisfy for this entry to apply."),
};

const parent = z.strictObject(
  {
    ...reference,
    on_delete: z.literal("cascade").optional().describe("Deletes the row with its parent."),
    all_owners: flag
      .optional()
      .describe("Confirms that the row goes to every owner of a parent that can have several."),
  },
  NOT_A_REFERENCE,
);

function entries<T>(entry: z.ZodType<T>): z.ZodType<T[]> {
  return z
    .union([entry, z.array(entry).min(1, EMPTY_LIST)])
    .transform((written): T[] => (Array.isArray(written) ? written : [written]));
}

export const table = z.strictObject({
  key: columns.describe("The primary key."),
  ignore_case: flag.optional().describe("Compares the table's text keys without case or trailing spaces."),
  where: condition.optional().describe("A row that fails this is nobody's, and neither are its children."),
  store: z
    .union([text, z.strictObject({ value: label })], { error: "expected a column name or { value: STORE }" })
    .optional()
    .describe("The column that names a row's store, or { value: STORE } for the whole table."),
  parent: entries(parent)
    .optional()
    .describe("Where a row with no store of its own gets its owners. Of a list, the first entry that applies."),
  shared: z
    .union([flag, z.strictObject({ when: condition })])
    .optional()
    .describe("Gives a row to every store that is mapped for its source and account."),
  claimed_by: entries(z.strictObject(reference, NOT_A_REFERENCE))
    .optional()
    .describe("Gives a row to the owners of each row of these tables that points at it."),
  schema: oneOrMore("schema")
    .optional()
    .describe(
      "The source schema, or MySQL database, that the table is in. For a table that has moved, each that it was in.",
    ),
  columns: z.record(z.string(), declaredType).optional().describe("Types for a stream with no schema wrapper."),
  include: columns.optional().describe("Only these columns are delivered, with the key and those under hash."),
  exclude: columns.optional().describe("These columns are never delivered."),
  hash: columns.optional().describe("These columns are delivered as a keyed hash, which differs for each tenant."),
  allow: columns.optional().describe("These columns are delivered although their names look like credentials."),
  history: flag.optional().describe("Also keeps every version of each row, in TABLE_history."),
});

type Written = z.output<typeof table>;

/** The columns `via` of a row hold the key of a row of `table`. */
export interface Reference {
  readonly table: string;
  readonly via: readonly string[];
  readonly when?: Condition;
}

export type ParentRule = z.output<typeof parent>;

/** Which of a table's columns its tenants get. Each list is sorted. See `policy/`. */
export interface Policy {
  readonly include?: readonly string[];
  readonly exclude?: readonly string[];
  readonly hash?: readonly string[];
  readonly allow?: readonly string[];
  /** Set with `hash`, in hex. It is derived from `hash_key`, so that the state does not hold that itself. */
  readonly secret?: string;
}

export interface Table extends Pick<Written, "key" | "where" | "store" | "schema"> {
  readonly ignoreCase: boolean;
  readonly parents: readonly ParentRule[];
  /** When a row that has neither a store nor a parent is shared. An empty condition always holds. */
  readonly shared?: Condition;
  readonly isClaimed: boolean;
  /** What this table's rows claim. The file says it from the other side, as `claimed_by`. */
  readonly claims: readonly Reference[];
  readonly columns: ReadonlyMap<string, string>;
  readonly policy: Policy;
  readonly history: boolean;
}

export type Tables = ReadonlyMap<string, Table>;

export type WrittenTables = ReadonlyMap<string, Omit<Written, "columns"> & Pick<Table, "columns">>;

export function tablesFrom(written: WrittenTables, hashKey: string = ""): Tables {
  const claims = [...written.keys()]
    .sort()
    .flatMap((table) => (written.get(table)?.claimed_by ?? []).map((entry) => ({ by: entry.table, table, entry })));
  const claimsBy = groupBy(claims, ({ by }) => by);
  return new Map(
    [...written].map(
      ([name, { key, ignore_case, where, store, parent, shared, claimed_by, schema, columns, ...rest }]) => [
        name,
        {
          key,
          ignoreCase: ignore_case === true,
          where,
          store,
          parents: parent ?? [],
          shared: typeof shared === "object" ? shared.when : shared ? [] : undefined,
          isClaimed: claimed_by !== undefined,
          claims: (claimsBy.get(name) ?? []).map(({ table, entry }) => ({ ...entry, table })),
          schema,
          columns,
          policy: policyFrom(rest, hashKey),
          history: rest.history === true,
        },
      ],
    ),
  );
}

export const POLICY_LISTS = ["include", "exclude", "hash", "allow"] as const;

/** The order of a list means nothing, so changing it must not count as a change of rules. */
function policyFrom(written: Policy, hashKey: string): Policy {
  const lists = POLICY_LISTS.flatMap((list) => (written[list] ? [[list, [...new Set(written[list])].sort()]] : []));
  const secret = written.hash && createHmac("sha256", hashKey).update("tenant-cdc").digest("hex");
  return { ...Object.fromEntries(lists), ...(secret && { secret }) };
}

export function historyTableOf(table: string): string {
  return `${table}_history`;
}

/** The columns that decide which row this is, and whose. */
export function ownershipColumnsOf({ key, where, store, parents, shared, claims }: Table): string[] {
  const references = [...parents, ...claims];
  const conditions = [where, shared, ...references.map(({ when }) => when)];
  return [
    ...key,
    ...references.flatMap(({ via }) => via),
    ...(typeof store === "string" ? [store] : []),
    ...conditions.flatMap((condition = []) => condition.map(([column]) => column)),
  ];
}
