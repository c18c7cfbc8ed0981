import { wordsOf } from "./conventions.js";

/**
 * A name in one spelling, whatever its case style: `SMTPPassword2` and `smtp_password` are both "smtp_password".
 * A number that ends a word is dropped, since it only tells one such column from the next.
 */
export function phraseOf(name: string): string {
  const spaced = name.replaceAll("OAuth", "Oauth").replace(/(\p{Lu})(\p{Lu}\p{Ll}{2})/gu, "$1 $2");
  return wordsOf(spaced)
    .map((word) => word.replace(/\d+$/, ""))
    .filter(Boolean)
    .join("_");
}

/** Matches a phrase whose last words are one of these patterns. Patterns are separated by white space. */
export function endingIn(patterns: string): RegExp {
  return new RegExp(`(?:^|_)${oneOf(patterns)}$`);
}

/** Matches a phrase that has one of these patterns as whole words, in any place. */
export function containing(patterns: string): RegExp {
  return new RegExp(`(?:^|_)${oneOf(patterns)}(?:_|$)`);
}

export function oneOf(patterns: string): string {
  return `(?:${patterns.trim().split(/\s+/).join("|")})`;
}
