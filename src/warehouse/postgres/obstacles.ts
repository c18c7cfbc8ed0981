import { codeOf } from "../../base/errors.js";
import type { Connection } from "../server/connection.js";
import type { Overridden, Overriding } from "../transaction.js";

// Whoever owns a tenant's tables can put things on them that stop a delete. They are set aside within the transaction that needs it,
// and put back before it commits, so no other session ever finds them missing. They come in levels:
//
//   silent        What can skip a delete or an update with no error, or stops every one. These are always set aside.
//   triggers      The other triggers and rules.
//   constraints   Foreign keys that point at the table, and its checks. These come back as NOT VALID, if they can.
//   nulls         What keeps a column from being emptied.

type Level = "silent" | "triggers" | "constraints" | "nulls";

function triggersAndRules(isSilent: boolean): string {
  // The bits of `tgtype` are 1 for each row, 2 for before, 8 for a delete and 16 for an update.
  return `select format('trigger %I on %s', tgname, name), format('alter table %s disable trigger %I', name, tgname),
      format('alter table if exists %s enable %s trigger %I', name, case tgenabled when 'A' then 'always' end, tgname)
    from tables join pg_trigger on tgrelid = id
    where not tgisinternal and tgenabled in ('O', 'A') and (tgtype & 3 = 3 and tgtype & 24 <> 0) = ${isSilent}
    union all
    select format('rule %I on %s', rulename, name), format('alter table %s disable rule %I', name, rulename),
      format('alter table if exists %s enable %s rule %I', name, case ev_enabled when 'A' then 'always' end, rulename)
    from tables join pg_rewrite on ev_class = id where ev_enabled in ('O', 'A') and is_instead = ${isSilent}`;
}

/** The tables `$2` of the schema `$1`. */
const TABLES = `with tables (id, name, is_forced, identity) as (
  select c.oid, c.oid::regclass::text, relforcerowsecurity, relreplident
  from pg_class c join pg_namespace n on n.oid = relnamespace where nspname = $1 and relname = any($2))`;

/** Each selects an obstacle's name, and the statements that take it away and put it back. */
const OBSTACLES: Readonly<Record<Level, string>> = {
  // A published table refuses deletes until it has a replica identity. It keeps the one that it is given.
  silent: `${triggersAndRules(true)}
    union all
    select format('row security on %s', name), format('alter table %s no force row level security', name),
      format('alter table if exists %s force row level security', name)
    from tables where is_forced
    union all
    select name, format('alter table %s replica identity full', name), '' from tables
    where exists (select from pg_publication) and identity in ('d', 'n')
      and not exists (select from pg_index where indrelid = id and indisprimary and identity = 'd')
      and name in (select format('%I.%I', schemaname, tablename) from pg_publication_tables)`,
  triggers: triggersAndRules(false),
  // A foreign key on a table that the login may not alter goes with the unique index that it needs, which is made again at once.
  constraints: `select format('constraint %I on %s', c.conname, c.conrelid::regclass),
      case when pg_has_role(holder.relowner, 'usage')
        then format('alter table %s drop constraint if exists %I', c.conrelid::regclass, c.conname)
        when u.oid is null then format('drop index %s cascade; %s', c.conindid::regclass, pg_get_indexdef(c.conindid))
        else format('alter table %1$s drop constraint %2$I cascade, add constraint %2$I %3$s', name, u.conname, pg_get_constraintdef(u.oid))
      end,
      format('alter table %s add constraint %I %s not valid', c.conrelid::regclass, c.conname, pg_get_constraintdef(c.oid))
    from tables join pg_constraint c on id = case c.contype when 'f' then c.confrelid when 'c' then c.conrelid end
    join pg_class holder on holder.oid = c.conrelid
    left join pg_constraint u on u.conindid = c.conindid and u.contype in ('p', 'u')`,
  // A key must go before its columns can take nulls, and its name sorts first.
  nulls: `select format('constraint %I on %s', conname, name), format('alter table %s drop constraint %I', name, conname),
      format('alter table %s add constraint %I %s', name, conname, pg_get_constraintdef(oid))
    from tables join pg_constraint on conrelid = id and contype = 'p'
    union all
    select format('not null on %s.%I', name, attname), format('alter table %s alter %I drop not null', name, attname),
      format('alter table %s alter %I set not null', name, attname)
    from tables join pg_attribute on attrelid = id where attnum > 0 and attnotnull
    order by 1`,
};

/** A lock, a conflict or a lack of resources, which no obstacle has caused. */
const PASSING = /^(08|40|53|55P03|57)/;

/**
 * Runs `work` in the open transaction. If it fails and it `onlyRemoves`, it is run again with each further level set aside.
 * `leavesRows` is for work that changes nothing as readers see it, so that no trigger should hear of it.
 */
export async function overriding<T>(
  connection: Connection,
  schema: string,
  { tables, changed, onlyRemoves, leavesRows }: Overriding & { readonly leavesRows?: true },
  work: () => Promise<T>,
): Promise<Overridden<T>> {
  const aside: (readonly [name: string, restore: string])[] = [];
  const setAside = async (level: Level): Promise<boolean> => {
    const names = level === "silent" || level === "triggers" ? tables : changed;
    const found = await connection.rows(`${TABLES} ${OBSTACLES[level]}`, [schema, names]);
    await connection.run(found.map(([, remove]) => remove ?? ""));
    aside.unshift(...found.map(([name, , restore]) => [name ?? "", restore ?? ""] as const));
    return found.length > 0;
  };
  const attempt = async (levels: readonly Level[]): Promise<T> => {
    if (levels.length === 0) return work();
    await connection.run(["set constraints all immediate", "savepoint attempt"]);
    return work().catch(async (error: unknown) => {
      if (PASSING.test(codeOf(error) ?? "08")) throw error;
      await connection.run(["rollback to attempt"]);
      for (const [at, level] of levels.entries()) if (await setAside(level)) return attempt(levels.slice(at + 1));
      throw error;
    });
  };

  await setAside("silent");
  if (leavesRows) await setAside("triggers");
  const result = await attempt(onlyRemoves ? ["triggers", "constraints", "nulls"] : []);
  const dropped: string[] = [];
  for (const [name, restore] of aside) {
    // A table cannot be altered while it has deferred checks to make.
    await connection.run(["set constraints all immediate", "savepoint restore"]);
    await connection.run([restore]).catch(async (error: unknown) => {
      if (PASSING.test(codeOf(error) ?? "08")) throw error;
      await connection.run(["rollback to restore"]);
      dropped.push(name);
    });
  }
  return { result, dropped };
}
