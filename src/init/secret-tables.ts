import type { CatalogTable, TableName } from "./catalog.js";
import { listOf } from "./names.js";
import { containing, endingIn, oneOf, phraseOf } from "./phrase.js";
import { isCredential, SECRET_CODE_KINDS, SECRET_KEY_KINDS } from "./secret-columns.js";

const SIGN_IN: string = oneOf("user auth login django spring admin web http browser account member sso saml active");

/** Django joins a model's words, as in `socialaccount_socialtoken`, so some of these match the end of a word. */
const CERTAIN: readonly RegExp[] = [
  /^(?:sessions?|keys?)$/,
  containing("oauth oidc openid webauthn"),
  endingIn(`
    [a-z]*tokens? (?:token|jwt)_(?:black|deny|allow|white)lists? jwks? nonces? secrets? credentials? passkeys?
    passwords? password_?(?:resets?|reset_requests?|history|histories|reminders?) magic_?links? authenticators?
    [th]?otps? (?:[th]?otp|mfa|2fa|two_?factor)_?(?:devices?|factors?|methods?|challenges?|auths?) two_?factors?
    ${SIGN_IN}_?sessions? session_(?:store|data) ${SECRET_KEY_KINDS}_?keys? ${SECRET_CODE_KINDS}_?codes?`),
];

/** A name that has an everyday meaning too, and the columns that show the other one. */
interface Ambiguity {
  readonly name: RegExp;
  readonly columns: RegExp;
}

const TOKENS: string = "(?:(?:session|access|refresh|auth|id|csrf|hashed)_)?(?:token|secret)(?:_hash|_digest)?";
const whole = (patterns: string): RegExp => new RegExp(`^${oneOf(patterns)}$`);

const AMBIGUOUS: readonly Ambiguity[] = [
  {
    name: endingIn("sessions?"),
    columns: whole(`${TOKENS} session_(?:key|data) sess sid cookies? user_agent last_activity`),
  },
  {
    name: endingIn("keys?"),
    columns: whole(`${TOKENS} ${SECRET_KEY_KINDS}_key key_(?:hash|digest) encrypted_.* fingerprint revoked(?:_at)?`),
  },
  {
    name: endingIn("[a-z]*verifications? [a-z]*confirmations? challenges? resets?"),
    columns: whole(`${TOKENS} (?:verification|confirmation|reset)_(?:token|key) key otp nonce challenge identifier`),
  },
  { name: endingIn("grants? authorizations? authentications? identity identities"), columns: whole(TOKENS) },
  // Auth.js keeps each user's OAuth tokens in a table named Account.
  { name: /^accounts?$/, columns: whole("provider_account_id id_token") },
];

export function isNamedForSecrets({ name }: TableName): boolean {
  const phrase = phraseOf(name);
  return CERTAIN.some((pattern) => pattern.test(phrase));
}

/** What shows that a table holds sessions, tokens or keys. Undefined if nothing does. */
export function secretSignOf(table: CatalogTable): string | undefined {
  if (isNamedForSecrets(table)) return "its name";
  const phrase = phraseOf(table.name);
  const telling = AMBIGUOUS.find(({ name }) => name.test(phrase))?.columns;
  const signs = table.columns.map(({ name }) => name).filter((name) => telling?.test(phraseOf(name)));
  return signs.length > 0 ? `its name and ${listOf(signs)}` : undefined;
}

/** Why a table waits for a decision, however clear its path to a store. `stores` are its columns that name one. */
export function secrecyProblem(table: CatalogTable, stores: readonly string[]): string | undefined {
  const sign = secretSignOf(table);
  const key = table.columns
    .filter((column) => table.key.includes(column.name) && !stores.includes(column.name) && isCredential(table, column))
    .map(({ name }) => name);
  const facts = [
    sign && `Going by ${sign}, it holds sessions, tokens or keys.`,
    key.length > 0 && `Its key has ${listOf(key)}, which looks like a credential.`,
  ].filter(Boolean);
  if (facts.length === 0) return undefined;
  return `${facts.join(" ")} Leave it out unless customers need it and may see its key, which is always delivered.`;
}
