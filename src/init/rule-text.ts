import { idOf, type TableName } from "./catalog.js";
import type { Link } from "./links.js";
import { columnsOf, quoted } from "./names.js";
import type { Rule } from "./rule.js";
import type { SeveralOwners } from "./several-owners.js";

/** A rule as lines of YAML, without the indentation of its table. */
export function ruleLines(rule: Rule, owners: SeveralOwners): string[] {
  const { store, parents = [], claims = [], spareClaims = [], shared } = rule;
  const claim = (link: Link): string => `- ${inline(fieldsOf(link.from, link))}`;
  return [
    ...(store === undefined ? [] : [`store: ${quoted(store)}`]),
    ...parentLines(parents, owners),
    ...(claims.length > 0 ? ["claimed_by:"] : []),
    ...claims.map((link) => `  ${claim(link)}`),
    ...spareClaims.map((link) => `  # ${claim(link)}`),
    ...(shared === true ? ["shared: true"] : []),
    ...(typeof shared === "object"
      ? [`shared: { when: ${inline(shared.whenNull.map((column) => `${quoted(column)}: null`))} }`]
      : []),
  ];
}

function parentLines(parents: readonly Link[], { proposed, ifShared }: SeveralOwners): string[] {
  const entries = parents.map((link): string[] => {
    const id = idOf(link.target);
    const fields = fieldsOf(link.target, link);
    // The entries for one table must agree on this.
    const cascades = parents.every(({ target, silentDelete }) => idOf(target) !== id || silentDelete === "cascade");
    if (cascades) fields.push("on_delete: cascade");
    if (proposed.has(id)) return [inline([...fields, "all_owners: true"])];
    // Written out beforehand, it would let a later share reach this table without anybody having agreed to that.
    return ifShared.has(id) ? [...fields, "# all_owners: true"] : [inline(fields)];
  });
  const [first, ...others] = entries;
  if (first === undefined) return [];
  if (others.length > 0) {
    return ["parent:", ...entries.flatMap((lines) => lines.map((line, at) => `  ${at === 0 ? "-" : " "} ${line}`))];
  }
  return first.length === 1 ? [`parent: ${first[0]}`] : ["parent:", ...first.map((line) => `  ${line}`)];
}

function fieldsOf(table: TableName, { via, when }: Link): string[] {
  const condition = when ? [`when: { ${quoted(when.column)}: ${columnsOf(when.values)} }`] : [];
  return [`table: ${quoted(table.name)}`, `via: ${columnsOf(via)}`, ...condition];
}

function inline(fields: readonly string[]): string {
  return `{ ${fields.join(", ")} }`;
}
