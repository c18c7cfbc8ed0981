import { expect, test } from "vitest";
import { parseConfig } from "../../src/config/config.js";
import { includeLines, listingsOf } from "../../src/init/include.js";
import { tableOf, words } from "./support.js";

const leftOut = (table) => listingsOf(table).flatMap(({ column, reason }) => (reason ? [column] : []));
const typed = (type, names) => words(names).map((name) => ({ name, type }));

function included(lines: string[]) {
  const head = "sources: { app: { type: file, path: events } }\ntables:\n  t:\n    key: id\n    store: id\n";
  const text = head + lines.map((line) => `    ${line}\n`).join("");
  return parseConfig(text, "tenant-cdc.yaml").tables.get("t")?.policy.include;
}

test("leaves out the secrets of common frameworks", () => {
  const names = words(`password encrypted_password password_digest reset_password_token remember_token otp_secret
    encrypted_otp_secret_iv encrypted_ssn ssn_ciphertext password_salt salt credentials otp_backup_codes
    two_factor_recovery_codes twoFactorBackupCodes signing_key webhookKey hmac_key APIKey SMTPPassword2 smtp_pass
    secret_key_base private_key_pem token_digest tokenHash hashedKey api_token_v2 remember_digest cookies session_cookie
    connection_string databaseUrl sentry_dsn webhook_url settings config provider_config auth headers request_headers
    settings_json auth_data session_data security_answer`);
  expect(leftOut(tableOf("things", names))).toEqual(names);
});

test("lists what only resembles a secret", () => {
  const columns = [
    ...words(`token_type token_symbol api_key_id access_key_id secret_name password_policy secretary cookie_consent
      public_key idempotency_key cache_key key value code country_code pin_code author auth_provider environment
      options header is_encrypted content_hash website_url boarding_pass basalt`),
    ...typed("integer", "token_count max_tokens secret settings"),
    ...typed("boolean", "password otp encrypted"),
    ...typed("timestamptz", "password_changed_at token_expires"),
    ...typed("uuid", "credential_id"),
    ...typed("jsonb", "line_items token_usage"),
  ];
  expect(leftOut(tableOf("things", columns))).toEqual([]);
});

test("goes by the type where the name is not enough", () => {
  const columns = [...typed("jsonb", "options env"), ...typed("integer", "otp"), ...typed(undefined, "secret")];
  expect(leftOut(tableOf("things", columns))).toEqual(["options", "env", "otp", "secret"]);
});

test("spares an enum or a foreign key, unless a running pipeline would withhold it", () => {
  const link = (column, target = "id") => ({ columns: [column], targetColumns: [target], target: tableOf("other") });
  const columns = [
    ...words("config auth_token signing_key has_secret"),
    ...words("auth payment_token").map((name) => ({ name, labels: ["a"] })),
  ];
  const foreignKeys = [link("config"), link("auth_token"), link("signing_key", "key")];
  expect(leftOut(tableOf("things", columns, { foreignKeys }))).toEqual(
    words("auth_token signing_key has_secret payment_token"),
  );
});

test("leaves out a foreign key whose value is the credential", () => {
  const foreignKeys = [
    { columns: ["token_id"], target: tableOf("authtoken_token"), targetColumns: ["key"] },
    { columns: ["invite_id"], target: tableOf("invites"), targetColumns: ["token"] },
    { columns: ["api_key_id"], target: tableOf("api_keys"), targetColumns: ["id"] },
    { columns: ["flag_id"], target: tableOf("flags"), targetColumns: ["key"] },
  ];
  const columns = foreignKeys.flatMap(({ columns }) => columns);
  expect(leftOut(tableOf("things", columns, { foreignKeys }))).toEqual(["token_id", "invite_id"]);
});

test("goes by the table for a column such as value", () => {
  const columns = words("name key value");
  expect(leftOut(tableOf("api_keys", columns))).toEqual(["key", "value"]);
  expect(leftOut(tableOf("SiteSettings", columns))).toEqual(["value"]);
});

test("lists a key whatever its name", () => {
  expect(leftOut(tableOf("things", ["token", "secret"], { key: ["token"] }))).toEqual(["secret"]);
});

test("writes each comment so that it can be uncommented alone", () => {
  const odd = ["- ", "a, b ", 'x"\ny: #z ', "*", "[", "'", "Größe 🩺 ", "back\\", "end\u2028", "\u0085\t"];
  const secrets = odd.map((start) => `${start}token`);
  const plain = ["null", "007", "~", "<<", " "];
  const unlistable = [`\${HOME}`, `\${A:-b}`];
  const lines = includeLines(tableOf("t", [...secrets, ...unlistable, ...plain]));
  const listed = ["id", ...plain].sort();
  expect(included(lines)).toEqual(listed);
  const opened = lines.flatMap((line, at) =>
    line.startsWith("  # ") ? [included(lines.with(at, line.replace("# ", "")))] : [],
  );
  expect(opened).toEqual([...secrets.map((name) => [...listed, name].sort()), listed, listed]);
});

test("writes a lone name with a comma so that it is accepted", () => {
  const table = tableOf("t", ["a, b"], { key: ["a, b"] });
  expect(included(includeLines({ ...table, columns: table.columns.slice(1) }))).toEqual(["a, b"]);
});
