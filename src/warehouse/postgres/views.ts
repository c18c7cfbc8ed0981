import type { Connection } from "../server/connection.js";

// PostgreSQL refuses to retype a column that a view uses. So the views are dropped and made again, in the load's transaction. Each
// gets its own owner back: a view reads with its owner's rights, and the login's reach other tenants.

/**
 * Each view on the columns `$2` of the table `$1`, and on those views in turn, after all that it uses. For each: its name, why it
 * cannot be made again if so, and the statements that make it.
 *
 * A view that has a constant of a customer's type is refused, since reading that constant could run the customer's code as the login.
 */
const VIEWS = `with recursive found (id, depth) as (
    select r.ev_class, 1 from pg_attribute a
    join pg_depend d on d.refclassid = 'pg_class'::regclass and d.refobjid = a.attrelid and d.refobjsubid = a.attnum
    join pg_rewrite r on d.classid = r.tableoid and d.objid = r.oid
    where a.attrelid = $1::regclass and a.attname = any($2)
    union
    select r.ev_class, depth + 1 from found
    join pg_depend d on d.refclassid = 'pg_class'::regclass and d.refobjid = found.id
    join pg_rewrite r on d.classid = r.tableoid and d.objid = r.oid and r.ev_class <> found.id
    where depth < 100)
  select name,
    case when v.relkind <> 'v' then 'is not a plain view'
      when not pg_has_role(v.relowner, 'usage') then format('belongs to %1$s, so the login needs: GRANT %1$s TO %I', v.relowner::regrole, current_user)
      when exists (select from pg_trigger where tgrelid = v.oid) or exists (select from pg_attrdef where adrelid = v.oid)
        or (select count(*) from pg_rewrite where ev_class = v.oid) > 1 then 'has a trigger, a rule or a default'
      when exists (select from pg_rewrite r join pg_depend d on d.classid = r.tableoid and d.objid = r.oid
        join pg_type t on d.refclassid = t.tableoid and d.refobjid = t.oid
        where r.ev_class = v.oid and t.typnamespace <> 'pg_catalog'::regnamespace) then 'uses a type that is not built in'
    end,
    format('create view %1$s %2$s as %3$s alter view %1$s owner to %4$s', name,
      'with (' || array_to_string(v.reloptions, ', ') || ')', pg_get_viewdef(v.oid), v.relowner::regrole),
    concat_ws('; ',
      (select string_agg(format('grant %s %s on %s to %s %s', privilege_type, '(' || quote_ident(attname) || ')', name,
          case grantee when 0 then 'public' else grantee::regrole::text end, case when is_grantable then 'with grant option' end), '; ')
        from (select null, v.relacl union all select attname, attacl from pg_attribute where attrelid = v.oid) rights (attname, acl), aclexplode(acl)),
      (select string_agg(case objsubid when 0 then format('comment on view %s is %L', name, description)
          else format('comment on column %s.%I is %L', name, attname, description) end, '; ')
        from pg_description left join pg_attribute on attrelid = objoid and attnum = objsubid
        where classoid = v.tableoid and objoid = v.oid))
  from (select id, max(depth) as depth from found group by id) deepest
  join pg_class v on v.oid = id cross join lateral (select v.oid::regclass::text) named (name)
  order by depth, name`;

/** The login's default privileges apply to a view that it makes, and the customer's view did not have them. */
const UNWANTED_GRANTS = `select distinct format('revoke all on %s from %s', oid::regclass, case grantee when 0 then 'public' else grantee::regrole::text end)
  from pg_class, aclexplode(relacl) where oid = $1::regclass and grantee <> relowner`;

export async function keepingViews(
  connection: Connection,
  table: string,
  columns: readonly string[],
  alter: () => Promise<void>,
): Promise<void> {
  const views = await connection.rows(VIEWS, [table, columns]);
  for (const [name, obstacle] of views) if (obstacle) throw new Error(`${name} ${obstacle}`);
  await connection.run(views.toReversed().map(([name]) => `drop view ${name}`));
  await alter();
  for (const [name, , create, rest] of views) {
    await connection.run([create ?? ""]);
    await connection.run([
      ...(await connection.rows(UNWANTED_GRANTS, [name])).map(([revoke]) => revoke ?? ""),
      rest ?? "",
    ]);
  }
}
