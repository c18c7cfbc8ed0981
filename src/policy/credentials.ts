import type { Encoding } from "../values/encoding.js";

const ENDINGS = String.raw`password|passwd|secret|tokens?|(?:api|private|secret|access)[\W_]?key|password[\W_]?(?:hash|digest)`;
const NAME = new RegExp(`(?:${ENDINGS})$`, "i");
/** A member with such a name, or an escape that could spell one. A value that matches only costs a closer look. */
const IN_IMAGE = new RegExp(String.raw`(?:${ENDINGS})"\s*:|\\u00[2-7]`, "i");

/** Whether a column's name ends as a credential's does, in any case style. */
export function isNamedLikeCredential(column: string): boolean {
  return NAME.test(column);
}

/** False only if no column of the image is named like a credential. It spares most rows from being parsed. */
export function mayHoldCredential(image: string): boolean {
  return IN_IMAGE.test(image);
}

const TEXT_KINDS: readonly Encoding["kind"][] = ["text", "uuid", "bytes", "json", "struct"];

/** Whether a column of this type can hold a secret. A count of tokens cannot. */
export function canHoldSecret(encoding: Encoding): boolean {
  return encoding.kind === "array" ? canHoldSecret(encoding.items) : TEXT_KINDS.includes(encoding.kind);
}
