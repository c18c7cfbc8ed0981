// A table's replica identity decides whether its deletes can be followed. `init` and `check` ask that of a database that
// Debezium reads, too.

export interface QualifiedName {
  readonly schema: string;
  readonly name: string;
}

/** Columns that are never null, and that no two rows share. */
export interface UniqueKey {
  readonly index: string;
  readonly columns: readonly string[];
}

/** The only columns that a delete logs, in a table or in one of its partitions. */
export interface Identity extends QualifiedName {
  readonly columns: readonly string[];
}

export interface Identified extends QualifiedName {
  /** The primary key. Empty if there is none. */
  readonly key: readonly string[];
  readonly uniqueKeys: readonly UniqueKey[];
  /** Empty if deletes log whole rows. */
  readonly identities: readonly Identity[];
}

/** SQL for the names of some columns of a relation, as JSON. */
export const columnNames = (relation: string, numbers: string): string => `(
  select json_agg(a.attname order by k.place) from unnest(${numbers}) with ordinality k(number, place)
  join pg_attribute a on a.attrelid = ${relation} and a.attnum = k.number)`;

// An index's INCLUDE columns come last, and are neither unique nor logged.
const INDEX_KEY: string = "(i.indkey::int2[])[0:i.indnkeyatts - 1]";

/** SQL for the unique keys of the table `c`, shortest first. */
export const UNIQUE_KEYS: string = `(
  select json_agg(json_build_object('index', x.relname, 'columns', ${columnNames("c.oid", INDEX_KEY)})
    order by i.indnkeyatts, x.relname)
  from pg_index i join pg_class x on x.oid = i.indexrelid
  where i.indrelid = c.oid and i.indisunique and i.indisvalid and i.indimmediate
    and i.indpred is null and i.indexprs is null
    and not exists (select from pg_attribute a where a.attrelid = c.oid and a.attnum = any(${INDEX_KEY}) and not a.attnotnull))`;

/** SQL for the identities of the table `c`. Each partition has its own, which altering the root does not change. */
export const IDENTITIES: string = `(
  select json_agg(json_build_object('schema', rn.nspname, 'name', r.relname, 'columns', coalesce((
      select ${columnNames("r.oid", INDEX_KEY)} from pg_index i where i.indrelid = r.oid and i.indimmediate
        and case r.relreplident when 'd' then i.indisprimary when 'i' then i.indisreplident end), '[]'))
    order by r.relispartition, r.relname)
  from pg_class r join pg_namespace rn on rn.oid = r.relnamespace
  where r.oid = any(array(select relid::oid from pg_partition_tree(c.oid) where isleaf) || c.oid)
    and r.relreplident <> 'f' and r.relkind <> 'f')`;

export const DEFERRABLE: string = "Its primary key is deferrable, so two rows can share a key. Make it NOT DEFERRABLE.";

/** The columns of `key` that some deletes do not log. */
export function unloggedColumns({ identities }: Identified, key: readonly string[]): string[] {
  return key.filter((column) => identities.some(({ columns }) => !columns.includes(column)));
}

/** The statements after which every delete logs `key`. */
export function identityCure(table: Identified, key: readonly string[]): string {
  const covers = (columns: readonly string[]): boolean => key.every((column) => columns.includes(column));
  const unique = table.uniqueKeys.find(({ columns }) => covers(columns));
  const setting = (identity: Identity): string => {
    if (unique && covers(table.key)) return "DEFAULT";
    // A partition's index has a name of its own.
    return unique && sqlName(identity) === sqlName(table) ? `USING INDEX ${identifier(unique.index)}` : "FULL";
  };
  return table.identities
    .flatMap((one) => (covers(one.columns) ? [] : `ALTER TABLE ${sqlName(one)} REPLICA IDENTITY ${setting(one)};`))
    .join(" ");
}

export function sqlName({ schema, name }: QualifiedName): string {
  return `${identifier(schema)}.${identifier(name)}`;
}

/** In printable ASCII and without spaces, so that it survives a terminal and the wrapping of a comment. */
export function identifier(name: string): string {
  const text = `"${name.replaceAll('"', '""')}"`;
  if (/^[!-~]*$/.test(name)) return text;
  return `U&${text.replace(/[^!-~]|\\/gu, (one) => `\\+${one.codePointAt(0)?.toString(16).padStart(6, "0")}`)}`;
}
