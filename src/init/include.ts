import type { CatalogColumn, CatalogTable } from "./catalog.js";
import { quoted, readsEnvironment } from "./names.js";
import { endingIn, phraseOf } from "./phrase.js";
import { holdsFreeText, isCredential, suspicionOf } from "./secret-columns.js";
import { isNamedForSecrets, secretSignOf } from "./secret-tables.js";

interface Listing {
  readonly column: string;
  /** Why the column is not delivered. Undefined if it is. */
  readonly reason?: string;
}

/** Harmless names elsewhere, but in a table of credentials they are where the credential is kept. */
const CONTENTS: RegExp = endingIn("keys? value codes? hash digest data payload sess session_id sid nonce challenge");

/** Each column that events carry, in the table's order, and whether it is delivered. */
export function listingsOf(table: CatalogTable): Listing[] {
  const holdsSecrets = secretSignOf(table) !== undefined;
  const reasonFor = (column: CatalogColumn): string | undefined => {
    if (readsEnvironment(column.name)) return "its name would be read as an environment variable";
    if (table.key.includes(column.name)) return undefined;
    if (copiesCredential(table, column)) return "a foreign key that copies a credential";
    const isContent = holdsSecrets && holdsFreeText(table, column) && CONTENTS.test(phraseOf(column.name));
    return suspicionOf(table, column) ?? (isContent ? "may be the credential that this table holds" : undefined);
  };
  return table.columns
    .filter(({ streamed }) => streamed)
    .map((column) => ({ column: column.name, reason: reasonFor(column) }));
}

/** Django keys a token by its value, so a `token_id` that points at `authtoken_token.key` is that token. */
function copiesCredential(table: CatalogTable, column: CatalogColumn): boolean {
  return (
    holdsFreeText(table, column) &&
    table.foreignKeys.some(({ columns, target, targetColumns }) => {
      const name = targetColumns[columns.indexOf(column.name)];
      if (name === undefined) return false;
      return isCredential(table, { ...column, name }) || (isNamedForSecrets(target) && CONTENTS.test(phraseOf(name)));
    })
  );
}

/** A table's `include` as lines of YAML, without the table's indentation. Each comment can be uncommented alone. */
export function includeLines(table: CatalogTable): string[] {
  const listings = listingsOf(table);
  const lines = listings.map(({ column, reason }): string => {
    if (reason === undefined) return `- ${quoted(column)}`;
    // No spelling of such a name survives the reading of the file, so there is nothing to uncomment.
    if (readsEnvironment(column)) return `# ## ${quoted(column)} cannot be listed: ${reason}`;
    return `# - ${quoted(column)} # ${reason}`;
  });
  // The configuration takes a lone name with a comma for a list that lacks its brackets, and refuses it.
  const [only, ...others] = listings.filter(({ reason }) => reason === undefined);
  if (only?.column.includes(",") && others.length === 0) {
    lines.push(`- ${quoted(only.column)} # repeated, to show that it is one name`);
  }
  return ["include:", ...lines.map((line) => `  ${line}`)];
}
