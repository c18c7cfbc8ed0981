import { canHoldSecret, isNamedLikeCredential } from "../policy/credentials.js";
import { parseDeclaredType } from "../values/declared-type.js";
import type { CatalogColumn, CatalogTable } from "./catalog.js";
import { containing, endingIn, oneOf, phraseOf } from "./phrase.js";

const CREDENTIAL: string = "looks like a credential";
const ENCRYPTED: string = "looks like an encrypted secret";
const ADDRESS: string = "an address that may hold a credential";
const SETTINGS: string = "settings, which may hold credentials";

/** What comes before "key" when the key is a secret. Most keys are not: `cache_key`, `sort_key`, `public_key`. */
export const SECRET_KEY_KINDS: string = oneOf(`
  api private priv secret access signing sign signature webhook encryption decryption crypto cipher aes hmac jwt
  licen[cs]e auth authentication authorization client consumer app application master shared session server account
  ssh ssl tls rsa gpg pgp dkim deploy stream otp totp mfa security recovery reset activation confirmation
  verification invite invitation admin write integration subscription hashed
  stripe openai anthropic sendgrid mailgun mailchimp postmark twilio aws`);

/** What comes before "code" when the code lets its holder in. */
export const SECRET_CODE_KINDS: string = oneOf(`
  recovery backup otp totp mfa 2fa two_?factor one_?time verification activation reset login auth authorization
  access security invite invitation unlock`);

/** These mark a secret wherever they stand, as in `secret_answer`, unless the last word only describes it. */
const SECRET_WORDS: RegExp = containing(`
  [a-z]*passwords? passwd pwd pass_?phrases? pass_?codes? secrets? credentials? creds
  (?:api|private|secret|access|signing)_?keys? (?:access|refresh|auth|api|bearer|session)_?tokens?`);

const DESCRIPTION: RegExp = endingIn(`
  u?u?ids? guid at on by date time type kind name label title description status state method format algorithm
  version count length policy strength required enabled expiry expires expiration ttl prefix scopes? provider source
  url uri endpoint path arn ref last last_four`);

const FLAG: RegExp = /^(?:is|has|can|uses?|requires?)_/;

/** These mark a secret only at the end, since `token_symbol` and `cookie_consent` are none. */
const SECRET_ENDINGS: RegExp = endingIn(`
  tokens? salt pepper cookies? cookie_jar jwt bearer [th]?otp (?:[th]?otp|mfa|2fa)_(?:seed|uri|url) cvv cvc pin psk
  mnemonic (?:seed|recovery)_phrase security_answers? code_verifier key_?pair key_?store pkcs pfx
  (?:smtp|imap|pop|ftp|db|mail|user|admin|proxy|ldap)_pass key_(?:hash|digest|material)
  (?:remember|reset|activation|confirmation)_(?:hash|digest) session_(?:data|state) service_account_json
  ${SECRET_KEY_KINDS}_?keys? ${SECRET_CODE_KINDS}_?codes?`);

/** A last word that says how a value is kept, as in `token_digest`, and not what it is. */
const FORM: RegExp = new RegExp(
  `_${oneOf("hash hashe[sd] digest sha md value data json yaml text string blob raw plain plaintext base b hex pem old new previous backup v")}$`,
);

/** Such a code is short enough to be kept as a number. */
const NUMERIC_CODES: RegExp = endingIn(
  "[th]?otp pass_?code cvv cvc (?:otp|mfa|2fa|two_factor|verification|reset)_code",
);

const CIPHERTEXT: RegExp = containing("encrypted ciphertext crypted");
const CIPHER_PARTS: RegExp = /_(?:enc|iv)$/;

const ADDRESSES: RegExp = endingIn(`
  dsn conn(?:ection)?_?str(?:ing)?
  (?:connection|database|db|jdbc|postgres|mysql|redis|mongo|mongodb|amqp|broker|smtp|proxy|webhook|hook|signed|presigned)_ur[li]`);

/** Rails, Laravel and MariaDB keep such a document in a text column, so the type cannot be required to be JSON. */
const DOCUMENTS: RegExp = endingIn(`
  settings configs? configurations? headers auth authentication authorization env_?vars environment_variables
  (?:auth|oauth|connection|provider)_(?:data|info|details|options|params|hash) (?:auth|authorization)_header`);

/** As text, these are as likely to be one plain word, such as an `environment` of "staging". */
const JSON_DOCUMENTS: RegExp = endingIn(
  "setting conf cfg options preferences prefs params parameters env environment connection oauth session keys",
);

const SETTINGS_TABLES: RegExp = endingIn("settings? configs? configurations? env_?vars? environment_variables?");

/**
 * Why a column should wait for a person's decision, in a few words. A name under `include` is delivered whatever it
 * looks like, so this flags all that a running pipeline would withhold by default, and then a good deal more.
 */
export function suspicionOf(table: CatalogTable, column: CatalogColumn): string | undefined {
  if (isCredential(table, column)) return CREDENTIAL;
  if (!holdsFreeText(table, column)) return undefined;
  const phrase = phraseOf(column.name);
  if (FLAG.test(phrase)) return undefined;
  if (CIPHERTEXT.test(phrase) || CIPHER_PARTS.test(phrase)) return ENCRYPTED;
  if (endsIn(ADDRESSES, phrase)) return ADDRESS;
  const isJson = parseDeclaredType(column.type ?? "")?.kind === "json";
  const isSetting = SETTINGS_TABLES.test(phraseOf(table.name)) && /(?:^|_)(?:val|values?|data|payload)$/.test(phrase);
  return isSetting || endsIn(DOCUMENTS, phrase) || (isJson && endsIn(JSON_DOCUMENTS, phrase)) ? SETTINGS : undefined;
}

/** Whether a column's name and type say that it is a credential itself, and not only that it may contain one. */
export function isCredential(table: CatalogTable, column: CatalogColumn): boolean {
  if (isNamedLikeCredential(column.name) && hasRoomForSecret(column)) return true;
  const phrase = phraseOf(column.name);
  if (FLAG.test(phrase)) return false;
  // MySQL's boolean is a tinyint, which is too small for a code.
  if (/^(?:medium|big)?int/.test(column.type ?? "")) return NUMERIC_CODES.test(phrase) && !isLink(table, column);
  if (!holdsFreeText(table, column)) return false;
  return endsIn(SECRET_ENDINGS, phrase) || (SECRET_WORDS.test(phrase) && !DESCRIPTION.test(phrase));
}

/** False for a number, a time, a boolean, an enum and a foreign key. */
export function holdsFreeText(table: CatalogTable, column: CatalogColumn): boolean {
  return hasRoomForSecret(column) && column.labels === undefined && !isLink(table, column);
}

/** Debezium sends a type that it does not know as bytes. */
function hasRoomForSecret({ type }: CatalogColumn): boolean {
  const encoding = parseDeclaredType(type ?? "");
  return encoding === undefined || canHoldSecret(encoding);
}

/** A foreign key to a credential, such as `api_keys.api_key`, is a copy of that credential. */
function isLink({ foreignKeys }: CatalogTable, { name }: CatalogColumn): boolean {
  return foreignKeys.some(({ columns, targetColumns }) =>
    /(?:^|_)(?:g|uu)?id$/.test(phraseOf(targetColumns[columns.indexOf(name)] ?? "")),
  );
}

function endsIn(endings: RegExp, phrase: string): boolean {
  return endings.test(phrase) || (FORM.test(phrase) && endsIn(endings, phrase.replace(FORM, "")));
}
