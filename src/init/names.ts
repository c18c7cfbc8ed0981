import type { TableName } from "./catalog.js";

/** A name as YAML, on one line, so that it is also safe in a comment and on a terminal. */
export function quoted(name: string): string {
  if (/^[a-z_]\w*$/i.test(name) && !/^(null|true|false)$/i.test(name)) return name;
  return JSON.stringify(name).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffd-\uffff]/g, unicodeEscape);
}

export function unicodeEscape(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

export function listOf(names: readonly string[]): string {
  return names.map(quoted).join(", ");
}

/** One column, or a list of them, as `key` and `via` take it. */
export function columnsOf(names: readonly string[]): string {
  return names.length === 1 ? listOf(names) : `[${listOf(names)}]`;
}

export function fullName({ schema, name }: TableName): string {
  return `${quoted(schema)}.${quoted(name)}`;
}

/** The configuration would replace such a name from the environment, or refuse it as a variable with a default. */
export function readsEnvironment(name: string): boolean {
  return /\$\{\w+(?::?[-+?=].*)?\}/.test(name);
}
