import { groupBy } from "../../base/group-by.js";
import { ownershipColumnsOf, type Tables } from "../../config/tables.js";
import { columnNames, IDENTITIES, type Identified, UNIQUE_KEYS } from "./identity.js";
import type { TypedColumn } from "./pgoutput.js";
import type { Session } from "./session.js";

export interface Column extends TypedColumn {
  readonly number: number;
  /** Its type and collation, as a cast spells them. */
  readonly cast: string;
  /** Set if it is generated. */
  readonly expression: string | null;
  /** The columns that the expression reads. */
  readonly inputs: readonly string[] | null;
  /** The transaction that last altered it. */
  readonly alteredIn: string;
}

/** Where rows are stored: a partition, or the table itself. */
export interface Leaf {
  readonly oid: number;
  /** Changes when the rows are rewritten or truncated. */
  readonly file: number;
  /** The planner's estimate. */
  readonly rows: number;
  readonly isLogged: boolean;
  readonly logsWholeRows: boolean;
  /** The transaction that made it a partition, and whether it was a table of its own before that. */
  readonly attachedIn: string;
  readonly wasAttached: boolean;
}

/** A configured table as the database defines it now. */
export interface Definition extends Identified {
  readonly oid: number;
  readonly isPartitioned: boolean;
  /** The table that it is a partition of. */
  readonly root: string | null;
  readonly isDeferrable: boolean;
  readonly isOwned: boolean;
  readonly isReadable: boolean;
  readonly hasRowSecurity: boolean;
  /** The generated ones come last, as the log lacks them. */
  readonly columns: readonly Column[];
  /** The columns that were added with a default, which the earlier rows then have. */
  readonly filled: readonly string[];
  readonly leaves: readonly Leaf[];
  /** Its entry in the publication. A table that is taken out and put back has a new one. */
  readonly membership: { readonly oid: number; readonly isFiltered: boolean } | null;
  /** The configured key. */
  readonly rowKey: readonly string[];
  /** The columns that its ownership rules read. */
  readonly ruleColumns: readonly string[];
}

export interface Catalog {
  readonly definitions: ReadonlyMap<string, Definition>;
  /** Configured tables that the database lacks. Another source's may have them. */
  readonly absent: readonly string[];
  /** Configured tables that several schemas have, with those. */
  readonly ambiguous: ReadonlyMap<string, readonly string[]>;
}

const COLUMNS = `(
  select json_agg(json_build_object(
      'number', a.attnum, 'name', a.attname, 'type', a.atttypid::int8, 'modifier', a.atttypmod,
      'cast', format_type(a.atttypid, a.atttypmod) || coalesce(' collate ' || nullif(a.attcollation, 0)::regcollation, ''),
      'expression', pg_get_expr(d.adbin, d.adrelid), 'alteredIn', a.xmin::text,
      'inputs', ${columnNames("c.oid", String.raw`array(select distinct m[1]::int2 from regexp_matches(d.adbin::text, E':varattno (\\d+)', 'g') m)`)})
    order by a.attgenerated <> '', a.attnum)
  from pg_attribute a left join pg_attrdef d on d.adrelid = a.attrelid and d.adnum = a.attnum and a.attgenerated <> ''
  where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped)`;

const LEAF_OIDS = "array(select relid::oid from pg_partition_tree(c.oid) where isleaf) || c.oid";

// A table's row type is made with it, so that tells in which transaction it was made.
const LEAVES = `(
  select json_agg(json_build_object('oid', r.oid::int8, 'file', r.relfilenode::int8, 'rows', greatest(r.reltuples, 0)::int8,
    'isLogged', r.relkind = 'r' and r.relpersistence = 'p', 'logsWholeRows', r.relreplident = 'f',
    'attachedIn', coalesce(i.xmin::text, ''), 'wasAttached', coalesce(i.xmin::text <> t.xmin::text, false)) order by r.oid)
  from pg_class r join pg_type t on t.oid = r.reltype left join pg_inherits i on i.inhrelid = r.oid and r.relispartition
  where r.oid = any(${LEAF_OIDS}) and r.relkind <> 'p')`;

const FILLED = `array(select distinct attname::text from pg_attribute where attrelid = any(${LEAF_OIDS}) and atthasmissing)`;

// Row filters and column lists came with PostgreSQL 15, so they are read by name from JSON.
const MEMBERSHIP = `(
  select json_build_object('oid', m.oid::int8,
    'isFiltered', coalesce(to_jsonb(m) ->> 'prqual', to_jsonb(m) ->> 'prattrs') is not null)
  from pg_publication_rel m join pg_publication u on u.oid = m.prpubid where m.prrelid = c.oid and u.pubname = $2)`;

const DEFINITIONS = `
  select c.oid, n.nspname as schema, c.relname as name, c.relkind = 'p' as "isPartitioned",
    case when c.relispartition then pg_partition_root(c.oid)::text end as root,
    coalesce(${columnNames("c.oid", "p.conkey")}, '[]') as key, coalesce(p.condeferrable, false) as "isDeferrable",
    coalesce(${UNIQUE_KEYS}, '[]') as "uniqueKeys", coalesce(${IDENTITIES}, '[]') as identities,
    pg_has_role(c.relowner, 'usage') as "isOwned", row_security_active(c.oid) as "hasRowSecurity",
    has_schema_privilege(n.oid, 'usage') and has_table_privilege(c.oid, 'select') as "isReadable",
    coalesce(${COLUMNS}, '[]') as columns, ${FILLED} as filled, coalesce(${LEAVES}, '[]') as leaves, ${MEMBERSHIP} as membership
  from pg_class c
  join pg_namespace n on n.oid = c.relnamespace
  left join pg_constraint p on p.conrelid = c.oid and p.contype = 'p'
  where c.relname = any($1) and c.relkind in ('r', 'p') and n.nspname !~ '^(pg_|information_schema$)'`;

export async function readCatalog(session: Session, tables: Tables, publication: string): Promise<Catalog> {
  const found = await session.rows<Omit<Definition, "rowKey" | "ruleColumns">>(DEFINITIONS, [
    [...tables.keys()],
    publication,
  ]);
  const byName = groupBy(found, ({ name }) => name);
  const definitions = new Map<string, Definition>();
  const ambiguous = new Map<string, string[]>();
  const absent: string[] = [];
  for (const [name, table] of tables) {
    const { schema, key } = table;
    const candidates = (byName.get(name) ?? []).filter((one) => schema?.includes(one.schema) ?? true);
    // A table that is being followed stays so when another schema gets one of its name.
    const published = candidates.filter(({ membership }) => membership !== null);
    const [only, other] = published.length === 1 ? published : candidates;
    if (only === undefined) absent.push(name);
    else if (other !== undefined) ambiguous.set(name, candidates.map((one) => one.schema).sort());
    else definitions.set(name, { ...only, rowKey: key, ruleColumns: ownershipColumnsOf(table) });
  }
  return { definitions, absent, ambiguous };
}

/**
 * The unique key by which a table is read in pages. The replica identity comes first, since only a change of that shows in
 * the log. It need not be the configured key: that of a partitioned table also has the partition's column.
 */
export function pageKeyOf({ uniqueKeys, identities, name, key }: Definition): readonly string[] | undefined {
  const preferred = String(identities.find((one) => one.name === name)?.columns ?? key);
  return (uniqueKeys.find(({ columns }) => String(columns) === preferred) ?? uniqueKeys[0])?.columns;
}

/** Differs once one of these tables is renamed or rewritten, or gains or loses a partition. It is quick, and takes no lock. */
export async function readFingerprint(session: Session, tables: readonly Definition[]): Promise<string> {
  if (tables.length === 0) return "";
  const text = `select md5(array(
    select concat(oid, relname, relnamespace, relfilenode) from pg_class where oid = any($1) union all
    select concat(inhrelid, ' ', xmin) from pg_inherits where inhparent = any($1) order by 1)::text) as digest`;
  const oids = tables.flatMap(({ oid, leaves }) => [oid, ...leaves.map((leaf) => leaf.oid)]);
  return (await session.row<{ digest: string }>(text, [oids])).digest;
}
