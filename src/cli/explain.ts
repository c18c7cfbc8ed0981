import type { Command } from "commander";
import type { ChainLink, Explanation, Owner } from "../operations/explanation.js";
import { reporting, withControl } from "./context.js";
import { type Flags, plural, report } from "./output.js";

interface ExplainFlags extends Flags {
  readonly source?: string;
  readonly account?: string;
  readonly tenant?: string;
}

export function addExplainCommand(program: Command): void {
  reporting(
    program,
    "explain <table> <key...>",
    "tell where a row is, and why",
    "explain items 7f3c9a52-0c1e-4b7e-9d55-2f6f0e8a1b34",
    "explain order_lines 1041 2 --account acme",
    "explain users 17 --tenant taco_town",
  )
    .option("--source <name>", "only this source")
    .option("--account <id>", "only this account")
    .option("--tenant <id>", "of a claimed or shared row's owners, list only this tenant's")
    .action(async (table: string, key: string[], flags: ExplainFlags, command: Command) => {
      const [{ explainRow }, { openLake }] = await Promise.all([
        import("../operations/explain.js"),
        import("../lake/open.js"),
      ]);
      const found = await withControl(command, async (control) => {
        const lake = await openLake(control.config.lake);
        return explainRow(control, lake, { table, key, ...flags }).finally(() => lake.close());
      });
      const within = flags.account === undefined ? "" : ` in account ${flags.account}`;
      const none = `No readable event of ${table} ${key.join(" ")}${within} has been routed or held. Look for one that could not be read with "tenant-cdc quarantine list".`;
      await report(
        flags,
        found,
        ...(found.length > 0 ? found.flatMap((one, at) => [at > 0 && "", ...linesOf(one)]) : [none]),
      );
    });
}

type Line = string | false;

function fact(name: string, value: string | null | false, indent = "  "): Line {
  return value !== null && value !== false && `${indent}${name.padEnd(10)}${value}`;
}

function linesOf(row: Explanation): Line[] {
  // A claimed or shared row has no store of its own, and a block for each owner instead.
  const owners = row.store_guid === null ? row.owners : [];
  return [
    `${row.table} ${row.key}: ${row.outcome.replace("_", " ")}`,
    fact("source", row.source_account_id === null ? row.source : `${row.source}, account ${row.source_account_id}`),
    ...row.parents.map((parent) => fact("parent", describeLink(parent))),
    fact("store", row.store_guid ?? row.own_store),
    fact("mapping", row.mapping_revision !== null && `revision ${row.mapping_revision}`),
    fact("tenant", row.tenant_id !== null && describeTenant(row)),
    fact("loaded", row.tenant_id !== null && describeLoaded(row.loaded)),
    ...owners.flatMap(linesOfOwner),
    row.more_owners > 0 && `  and ${plural(row.more_owners, "more owner")}. Pass --tenant to see one tenant's.`,
    fact("held", row.held_events.length > 0 && row.held_events.map(({ id, reason }) => `${id} (${reason})`).join(", ")),
    row.summary,
  ];
}

function linesOfOwner(owner: Owner): Line[] {
  const { store_guid, shared, claims, through, mapping, tenant_id, version } = owner;
  const detail = (name: string, value: string | null | false): Line => fact(name, value, "    ");
  const values = { newest: "", earlier: ", with earlier values", none: ", and it does not have the row" }[version];
  return [
    fact("owner", `store ${store_guid}${shared ? ", as one of the account" : ""} (mapping ${mapping})`),
    detail("claims", claims && `${claims.open} open${claims.suspended > 0 ? `, ${claims.suspended} suspended` : ""}`),
    ...through.map((step) => detail(step.relation === "claim" ? "claim by" : "parent", describeLink(step))),
    detail("tenant", tenant_id !== null && describeTenant(owner)),
    detail("loaded", tenant_id !== null && `${describeLoaded(owner.loaded)}${values}`),
  ];
}

function describeLink({ table, key, outcome, own_store, filtered, earlier_life }: ChainLink): string {
  const notes = [
    outcome.replace("_", " "),
    filtered && "filtered",
    earlier_life && "an earlier row with this key",
    own_store !== null && `store ${own_store}`,
  ];
  return `${table} ${key} (${notes.filter(Boolean).join(", ")})`;
}

function describeTenant({ tenant_id, company_id, tenant_database }: Explanation | Owner): string {
  return `${tenant_id} (company ${company_id ?? "unknown"}, database ${tenant_database ?? "none"})`;
}

function describeLoaded(loaded: boolean | null): string {
  return loaded === null ? "unknown" : loaded ? "yes" : "no";
}
