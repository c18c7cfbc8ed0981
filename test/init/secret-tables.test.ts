import { expect, test } from "vitest";
import { secrecyProblem } from "../../src/init/secret-tables.js";
import { tableOf, words } from "./support.js";

const waits = (name, columns = []) => secrecyProblem(tableOf(name, columns), []) !== undefined;

test("knows the frameworks' tables of sessions, tokens and keys by name", () => {
  const names = words(`sessions Session user_sessions django_session access_tokens personal_access_tokens ApiToken
    oauth_applications oauth2_provider_grant OAuthClient api_keys APIKey APIKeys ssh_keys passkeys Passkey password_resets
    password_reset_tokens VerificationToken authtoken_token socialaccount_socialtoken webauthn_credentials
    otp_totp_totpdevice recovery_codes jwt_denylist secrets magic_links`);
  expect(names.filter((name) => !waits(name))).toEqual([]);
});

test("takes no other table for one", () => {
  const names = words(`keywords key_results monkeys token_usages session_notes possessions secretaries users accounts
    country_codes coupon_codes authors password_policies`);
  expect(names.filter((name) => waits(name, ["name", "api_token"]))).toEqual([]);
});

test.each([
  ["training_sessions", "title starts_at expires_at meeting_password", "tokenHash"],
  ["DeviceSession", "name", "userAgent"],
  ["translation_keys", "key locale", "secret"],
  ["identity_verifications", "status", "token"],
  ["grants", "amount", "refresh_token"],
  ["Account", "name", "providerAccountId"],
])("lets the columns of %s tell", (name, everyday, telling) => {
  expect(waits(name, words(everyday))).toBe(false);
  expect(secrecyProblem(tableOf(name, [...words(everyday), telling]), [])).toContain(`its name and ${telling},`);
});

test("holds back a key that looks like a credential, unless it is the store", () => {
  const table = tableOf("orders", ["shop_token"], { key: ["shop_token", "id"] });
  expect(secrecyProblem(table, [])).toMatch(/^Its key has shop_token/);
  expect(secrecyProblem(table, ["shop_token"])).toBeUndefined();
});
