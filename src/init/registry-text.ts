import { UsageError } from "../base/errors.js";
import { identifier } from "../source/postgres/identity.js";
import type { Catalog, CatalogTable } from "./catalog.js";
import { Graph } from "./graph.js";
import { fullName, quoted } from "./names.js";
import type { TablePlan } from "./rule.js";

interface StoreColumn {
  readonly table: CatalogTable;
  readonly column: string;
}

/** The table that lists the stores, or else every column that holds one. */
function storeColumnsOf(catalog: Catalog, plans: readonly TablePlan[], storeColumn: string): StoreColumn[] {
  const graph = new Graph(catalog, storeColumn);
  const referred = graph.storeLists.flatMap(({ table, column }) => {
    const found = graph.table(table);
    return found === undefined ? [] : { table: found, column };
  });
  const keyed = catalog.tables.flatMap((table) => {
    const [column = "", other] = table.key;
    const isList = graph.seemsToListStores(table) || graph.storeColumns(table).includes(column);
    return isList && other === undefined && column !== "" ? { table, column } : [];
  });
  // A table that is keyed by the store may be a list of settings, which only some stores have.
  const named = keyed.filter(({ table }) => graph.seemsToListStores(table));
  const lists = referred.length > 0 ? referred : named;
  if (lists.length === 1) return lists;
  return plans.flatMap(({ table, problem, choices: [rule] }) =>
    rule?.store && !problem ? { table, column: rule.store } : [],
  );
}

/** The `registry` section that gives each store a tenant of its own. `url` is YAML already. */
export function registryLines(
  catalog: Catalog,
  plans: readonly TablePlan[],
  storeColumn: string,
  source: string,
  url: string,
): string[] {
  const columns = storeColumnsOf(catalog, plans, storeColumn);
  const types = columns.map(({ table, column }) => table.columns.find(({ name }) => name === column)?.type ?? "text");
  if (columns.length === 0 || types.some((type) => /^(byte|bit|blob|varbinary|binary)/.test(type))) {
    throw new UsageError(
      "--tenant-per-store needs stores that are numbers, UUIDs or text. Leave it out, and fill in the CSV files.",
    );
  }
  const isPostgres = catalog.server.connector === "postgresql";
  const name = (text: string): string => (isPostgres ? identifier(text) : `\`${text.replaceAll("`", "``")}\``);
  const selects = columns.map(({ table, column }) => {
    const store = `cast(${name(column)} as ${isPostgres ? "text" : "char"})`;
    return `select distinct ${store} as store from ${name(table.schema)}.${name(table.name)}`;
  });
  const from = `from (${selects.join(" union ")}) stores where store <> ''`;
  // Two stores must never get one tenant, so a store that is no valid id is hashed and not tidied.
  const isPlain = isPostgres ? "store ~ '^[a-z0-9-]{1,50}$'" : "store regexp '^[a-z0-9-]{1,50}$'";
  const isAlwaysPlain = types.every((type) => /int|uuid/.test(type));
  const id = (prefix: string): string =>
    `concat('${prefix}', ${isAlwaysPlain ? "store" : `case when ${isPlain} then store else concat('_', md5(store)) end`})`;
  const query = (key: string, text: string): string[] =>
    /^[ -~]*$/.test(text) ? [`  ${key}: >-`, `    ${text}`] : [`  ${key}: ${quoted(text)}`];
  const [only] = columns;
  const isList = columns.length === 1 && only?.table.key.join() === only?.column;
  return [
    isList && only
      ? `# Each row of ${fullName(only.table)} gets a tenant and a warehouse of its own.`
      : "# Each store gets a tenant and a warehouse of its own. No table lists the stores, so these read whole tables.",
    "registry:",
    `  url: ${url}`,
    ...query(
      "mappings",
      `select '${source}' as source, store as store_guid, ${id("c")} as company_id, ${id("t")} as tenant_id ${from}`,
    ),
    ...query("tenants", `select ${id("t")} as tenant_id, ${id("db_t")} as tenant_database ${from}`),
    `  every: ${isList ? "30s" : "10m"}`,
  ];
}
