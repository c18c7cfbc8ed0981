import { isObject, type Json, member, parseExact, stringifyExact } from "../values/json.js";

/**
 * A message without the values that its row had earlier: all of `before` but the key, and MySQL's statement. Text that is not
 * such an event is given back as it is.
 */
export function withoutBefore(body: string, key: readonly string[]): string {
  let message: Json;
  try {
    message = parseExact(body);
  } catch {
    return body;
  }
  // Some producers send the event as a JSON string.
  if (typeof message === "string") return JSON.stringify(withoutBefore(message, key));
  const event = isObject(message) && isObject(message.payload) && !("op" in message) ? message.payload : message;
  if (!isObject(event)) return body;
  const { before, source } = event;
  if (isObject(before))
    event.before = Object.fromEntries(key.map((column) => [column, member(before, column) ?? null]));
  if (isObject(source) && source.query) source.query = null;
  return stringifyExact(message);
}
