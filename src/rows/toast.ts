import type { Stamp } from "../model/version.js";
import { isObject, type JsonObject, member, parseExact, stringifyExact } from "../values/json.js";
import { isPlaceholder } from "../values/placeholder.js";
import type { Shape } from "../values/shape.js";
import type { RowContent } from "./content.js";
import { compare, isOlder, regressesFrom } from "./order.js";

/** The values that the row's next event may leave out as unchanged. */
export function knownValues({ content }: RowContent): string | null {
  if (content.state === "cascaded") return content.values?.image ?? null;
  if (content.state === "live" && content.stale !== undefined) return withoutColumns(content.image, content.stale);
  return "image" in content ? content.image : null;
}

/** Those values, unless an invalid event has come between them and this one. */
export function valuesBefore(row: RowContent, stamp: Stamp): string | null {
  const outdated = row.doubts?.outdated;
  if (!outdated || !isOlder(outdated, stamp, row.scope)) return knownValues(row);
  // The invalid event follows a failover, so it only seems older than this redelivery of the row's last event.
  const isRedelivery = compare(stamp, row, row.scope) === 0 && regressesFrom(outdated, row, row.scope);
  return isRedelivery ? knownValues(row) : null;
}

/** The image of the row's newest event, held or not. */
export function currentValues(row: RowContent): string | null {
  return (row.held ?? row.live)?.image ?? null;
}

/** A placeholder with nothing to fill it from stays, and fails its row at the load. */
export function fillPlaceholders(image: string, known: string | null, shape: Shape | null): string {
  const values = known === null ? {} : parseImage(known);
  const fields = new Map(shape?.map((one) => [one.field, one]));
  const filled = Object.entries(parseImage(image)).map(([name, value]) => {
    const earlier = isPlaceholder(value, fields.get(name)) ? member(values, name) : undefined;
    // A null is never stored out of line, so a change from it was missed.
    return [name, earlier ?? value];
  });
  return stringifyExact(Object.fromEntries(filled));
}

export function sameValues(image: string | null, other: string | null): boolean {
  if (image === other || image === null || other === null) return image === other;
  return normalValues(image) === normalValues(other);
}

/** The same text for an image, however its JSON was spaced and escaped. */
export function normalValues(image: string): string {
  return stringifyExact(parseImage(image));
}

export function withoutColumns(image: string, columns: readonly string[]): string {
  const members = Object.entries(parseImage(image));
  const kept = members.filter(([name]) => !columns.includes(name));
  return kept.length === members.length ? image : stringifyExact(Object.fromEntries(kept));
}

export function differingColumns(image: string, other: string): string[] {
  const values = parseImage(other);
  return Object.entries(parseImage(image))
    .filter(([name, value]) => stringifyExact(value) !== stringifyExact(member(values, name) ?? null))
    .map(([name]) => name);
}

export function parseImage(image: string): JsonObject {
  const values = parseExact(image);
  return isObject(values) ? values : {};
}
