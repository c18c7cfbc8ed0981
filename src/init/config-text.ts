import type { Catalog } from "./catalog.js";
import { includePattern } from "./debezium.js";
import { helperPatterns } from "./helper-tables.js";
import { includeLines } from "./include.js";
import { columnsOf, fullName, listOf, quoted, readsEnvironment } from "./names.js";
import type { TablePlan } from "./rule.js";
import { ruleLines } from "./rule-text.js";
import { type SeveralOwners, severalOwners } from "./several-owners.js";

export const SCHEMA_FILE: string = "tenant-cdc.schema.json";

const WIDTH: number = 110;

/** How the changes and the mappings come in. */
interface Inputs {
  readonly source: string;
  /** The database's URL as YAML, if it is read directly. */
  readonly directUrl: string | undefined;
  readonly registry: readonly string[];
}

const STREAM: readonly string[] = [
  "    # A folder of event files, for a first try. For a live stream, use one of these instead:",
  "    #   type: kafka, with brokers and topics (see debezium-connect.json)",
  "    #   type: sqs, with queue_url (see debezium-server.properties)",
  "    type: file",
  "    path: ./events",
  "    # Two databases never share rows. If several, or MySQL shards, are in the stream, make each an account:",
  "    # account: { field: source.db }",
  "    # For databases of one name on different servers, use source.name, which is each connector's topic.prefix.",
];

const DIRECT: readonly string[] = [
  "    # The first run makes a replication slot, for which the database keeps its log until that is read.",
  '    # When you stop for good, run "tenant-cdc sources release" to drop it.',
  "    type: postgres",
];

/** `tenant-cdc.yaml`. It is valid as written, with the undecided tables as comments. */
export function configText(
  catalog: Catalog,
  plans: readonly TablePlan[],
  { source, directUrl, registry }: Inputs,
): string {
  const isDirect = directUrl !== undefined;
  const configured = plans.filter(({ problem }) => !problem);
  const undecided = plans.filter(({ problem }) => problem);
  const owners = severalOwners(plans);
  const lines = [
    `# yaml-language-server: $schema=./${SCHEMA_FILE}`,
    `# Written by tenant-cdc init from the database ${quoted(catalog.server.database)}.`,
    `# Relative paths start at this file, and \${NAME} reads the environment.`,
    "",
    "# The state, the lake and one DuckDB file per tenant go here, unless state, lake or warehouses say otherwise.",
    "data_dir: ./data",
    "",
    "sources:",
    `  # This name goes in the source column of ${registry.length > 0 ? "the mappings" : "mappings.csv"}.`,
    `  ${quoted(source)}:`,
    ...(isDirect ? [...DIRECT, `    url: ${directUrl}`] : STREAM),
    "",
    ...(registry.length > 0 ? [...registry, ""] : []),
    "# These rules say which customer gets each row, so read them before the first run.",
    "# Only the columns under include are delivered, so a new one waits until you list it. One that may hold a secret",
    "# is a comment: uncomment it only if customers may see it. A table's key is always delivered.",
    ...(isDirect
      ? []
      : [
          "# columns gives the types that the schema wrapper lacks, or all of them without it. Text columns need no entry.",
        ]),
    configured.length > 0 ? "tables:" : "tables: {} # Remove the braces when you add the first table.",
    ...configured.flatMap((plan) => configuredLines(plan, owners, isDirect)),
  ];
  if (undecided.length > 0) {
    const advice =
      "The tables below are left out until you decide. To accept a proposal, uncomment its entry" +
      `${isDirect ? "" : ", and add its pattern to table.include.list in the Debezium settings"}. ` +
      "What is then still a comment is a choice.";
    lines.push(...comment(advice), "");
  }
  lines.push(...undecided.flatMap((plan) => undecidedLines(plan, owners, isDirect)));
  if (isDirect) return lines.join("\n");
  lines.push("# Events of these tables are counted and dropped. Those of any other table are quarantined.");
  return `${[...lines, `ignore_tables: [${listOf(helperPatterns(catalog))}]`].join("\n")}\n`;
}

function configuredLines(plan: TablePlan, owners: SeveralOwners, isDirect: boolean): string[] {
  const { notes, option, table } = plan;
  return [
    ...notes.flatMap((note) => comment(`Note: ${note}`)),
    ...(option ? comment(`DECIDE ${fullName(table)}: ${option.message}`) : []),
    ...entry(plan, owners, isDirect),
    "",
  ];
}

function undecidedLines(plan: TablePlan, owners: SeveralOwners, isDirect: boolean): string[] {
  const { notes, problem, table } = plan;
  return [
    ...comment(`DECIDE ${fullName(table)}: ${problem}`),
    ...notes.flatMap((note) => comment(`Note: ${note}`)),
    ...(isDirect ? [] : [`  # Pattern: ${includePattern(table)}`]),
    ...entry(plan, owners, isDirect).map((line) => `  # ${line.slice(2)}`),
    "",
  ];
}

function entry({ table, choices, option, ignoreCase }: TablePlan, owners: SeveralOwners, isDirect: boolean): string[] {
  // The direct source takes the types from the catalog.
  const typed = (isDirect ? [] : table.columns).filter(
    ({ name, type, streamed }) => streamed && type !== undefined && type !== "text" && !readsEnvironment(name),
  );
  const rules =
    choices.length > 0
      ? choices.flatMap((rule) => ruleLines(rule, owners))
      : ["store: COLUMN", "store: { value: STORE }"];
  return [
    `  ${quoted(table.name)}:`,
    `    schema: ${quoted(table.schema)}`,
    table.key.length > 0 ? `    key: ${columnsOf(table.key)}` : "    # key: COLUMN",
    ...(ignoreCase ? ["    ignore_case: true"] : []),
    // Alternatives stay comments when the entry is uncommented, so that none is taken by accident.
    ...rules.map((line) => (choices.length === 1 ? `    ${line}` : `    # ${line}`)),
    ...(option ? ruleLines(option.rule, owners).map((line) => `    # ${line}`) : []),
    ...includeLines(table).map((line) => `    ${line}`),
    ...(typed.length > 0 ? ["    columns:"] : []),
    ...typed.map(({ name, type }) => `      ${quoted(name)}: ${type}`),
  ];
}

function comment(text: string): string[] {
  const lines = text.match(new RegExp(`\\S.{0,${WIDTH}}(?= |$)|\\S+`, "g")) ?? [];
  return lines.map((line) => `  # ${line}`);
}
