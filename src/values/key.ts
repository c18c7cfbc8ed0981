const PLAIN = /^[a-z0-9_-]*$/;
const GUID = /^\{?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?$/i;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it looks for
const NEEDS_QUOTES = /^"|[\0-\x1f]| $/;

/** The one spelling of a key or a store: GUIDs lose their case, and all else stays exact. */
export function canonical(text: string): string {
  if (PLAIN.test(text)) return text;
  return GUID.test(text) ? text.toLowerCase() : storable(text);
}

/** Quotes text that a database would cut, refuse or compare loosely. Different texts stay different. */
export function storable(text: string): string {
  return NEEDS_QUOTES.test(text) || !text.isWellFormed() ? JSON.stringify(text) : text;
}

/** Undoes `storable`, so that a command takes a name both as the source has it and as the lists show it. */
export function unquoted(text: string): string {
  try {
    const inner: unknown = JSON.parse(text);
    return typeof inner === "string" && storable(inner) === text ? inner : text;
  } catch {
    return text;
  }
}

/** Part of the stored format. */
export function hashText(text: string): number {
  let hash = 0x2545f491;
  for (let at = 0; at < text.length; at++) {
    hash = Math.imul(hash ^ text.charCodeAt(at), 0x5bd1e995);
    hash ^= hash >>> 15;
  }
  return hash;
}

/** A key as a person types it, one value for each column. */
export function keyFromParts(parts: readonly string[]): string {
  const values = parts.map((part) => canonical(unquoted(part)));
  return values.length === 1 ? (values[0] ?? "") : JSON.stringify(values);
}
