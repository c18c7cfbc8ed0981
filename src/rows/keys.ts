import { createHash } from "node:crypto";
import type { Comparison } from "../values/key-value.js";
import { hasText, loosestSpelling, sameKey } from "../values/key-value.js";
import type { RowContent } from "./content.js";
import type { Scope } from "./scope.js";

/** Keeps apart the equal keys of different tables and accounts. Part of the stored format. */
export function hashIn(scope: Pick<Scope, "id">, keyHash: number): number {
  return keyHash ^ Math.imul(scope.id, 0x9e3779b1);
}

export function digest(text: string): string {
  return createHash("sha256").update(text).digest("base64url");
}

export const DIGEST_OF_DELETE: string = digest("");

/** No real key looks like this, since one that opens with a quote is a whole JSON string. */
const ERASED = '"erased:';

export function isErasedKey(key: string): boolean {
  return key.startsWith(ERASED);
}

/** Whether the row's key has other spellings that a database may take for it. */
export function isTextKey({ key, past }: RowContent): boolean {
  return isErasedKey(key) ? past?.hadTextKey === true : hasText(key);
}

export function hasKey(row: RowContent, key: string, comparisons: readonly Comparison[]): boolean {
  if (!isErasedKey(row.key)) return sameKey(row.key, key, comparisons);
  return row.key === erasedKey(key, comparisons) || row.key === erasedKey(key, []) || row.key === ERASED + digest(key);
}

/** A key may be personal data too. Its digest still lets later events find the row. */
export function erasedKey(key: string, comparisons: readonly Comparison[]): string {
  if (isErasedKey(key)) return key;
  const spelling = loosestSpelling(key);
  return ERASED + digest(comparisons.includes("caseless") ? spelling.toLowerCase() : spelling);
}

export function eraseKey(row: RowContent, comparisons: readonly Comparison[] = row.scope.facts.keyComparisons): void {
  row.key = erasedKey(row.key, comparisons);
}
