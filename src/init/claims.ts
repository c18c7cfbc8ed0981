import type { CatalogTable } from "./catalog.js";
import { wordsOf } from "./conventions.js";
import type { Graph } from "./graph.js";
import { columnProblem } from "./keys.js";
import type { Link } from "./links.js";
import { secretSignOf } from "./secret-tables.js";

/** The links that could claim a table's rows, with the likeliest first. */
export function rankClaims(graph: Graph, table: CatalogTable): Link[] {
  const signs = (link: Link): boolean[] => [
    // A claim from a table of sessions would work only once that table is delivered too.
    secretSignOf(link.from) === undefined,
    isMembership(graph, link),
    isOneToOne(link),
    link.required,
    link.basis === "declared",
  ];
  const score = (link: Link): number => signs(link).reduce((sum, sign) => sum * 2 + Number(sign), 0);
  return graph
    .linksTo(table)
    .filter(
      ({ basis, via, from }) => basis !== "guess" && via.length > 0 && !from.obstacle && !columnProblem(from, via),
    )
    .sort((a, b) => score(b) - score(a));
}

/** As `members.user_id` or `account_users.user_id` is, and `members.invited_by` is not. */
function isMembership(graph: Graph, { from, target, via }: Link): boolean {
  const last = wordsOf(from.name).at(-1) ?? "";
  const joins = /^member(ship)?s?$/.test(last) || last === wordsOf(target.name).at(-1);
  const stem = wordsOf(via.join(" ")).slice(0, -1).join("").replace(/y$/, "");
  return joins && graph.storeColumns(from).length > 0 && stem !== "" && wordsOf(target.name).join("").startsWith(stem);
}

function isOneToOne({ from, via }: Link): boolean {
  return from.uniqueKeys.some(({ columns }) => columns.every((column) => via.includes(column)));
}
