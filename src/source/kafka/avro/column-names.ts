const AVRO_NAME = /^[A-Za-z_]\w*$/;
const ESCAPE = /_u([\da-f]{4})/g;

function unescaped(name: string): string {
  return name.replace(ESCAPE, (_, code: string) => String.fromCharCode(Number.parseInt(code, 16)));
}

/** What Debezium's `field.name.adjustment.mode=avro_unicode` makes of a name. It escapes underscores too. */
function escaped(name: string): string {
  return name.replace(/^\d|[^A-Za-z\d]/g, (character) => `_u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * The names that a record's fields have in the database, where the schema shows them. A column policy names columns
 * as the database does, and would miss an `api_key` that came as `api_u005fkey`.
 * `original` is the name that Debezium's `column.propagate.source.type` adds.
 */
export function columnNames(fields: readonly { name: string; original: string | undefined }[]): string[] {
  // Flattening adds its own fields, with two underscores, after the columns' names were escaped.
  const isEscaped = fields.every(({ name }) => name.startsWith("__") || escaped(unescaped(name)) === name);
  const restored = fields.map(({ name, original }) => {
    // A field that differs from a name which Avro allows was renamed on purpose.
    if (original !== undefined) return AVRO_NAME.test(original) && escaped(original) !== name ? name : original;
    return isEscaped && !name.startsWith("__") ? unescaped(name) : name;
  });
  return new Set(restored).size === fields.length ? restored : fields.map(({ name }) => name);
}
