import { z } from "zod";
import { messageOf } from "../../../base/errors.js";
import type { OAuthConfig } from "../../../config/kafka-source.js";
import { type Answer, basicAuthorization, callHttp, HTTP_TIMEOUT_MS } from "../http.js";
import { type Token, TokenError } from "./tokens.js";

const granted = z.object({
  access_token: z.string().regex(/^[!-~]+$/),
  // Some issuers send it as text. A token that has none is used for one login.
  expires_in: z.coerce.number().min(0).catch(0),
});
/** Only the standard codes are shown, as the rest of an answer could repeat the secret. */
const refusal = z.object({
  error: z.enum([
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
    "access_denied",
  ]),
});

function explain({ status, json }: Answer): string {
  const code = refusal.safeParse(json).data?.error;
  const answered = `answered ${status}${code === undefined ? "" : ` (${code})`}`;
  if (status >= 500 || status === 429) return `${answered}. Check its health and its log`;
  if (![400, 401, 403].includes(status)) return `${answered}, with no access token. Check sasl.token_url`;
  return `${answered}. Check sasl.client_id, sasl.client_secret, sasl.scope and sasl.audience`;
}

/** OAuth 2's client credentials grant. */
export async function requestToken(config: OAuthConfig, timeoutMs: number = HTTP_TIMEOUT_MS): Promise<Token> {
  const { token_url: url, client_id, client_secret, scope, audience, tls } = config;
  const { origin, pathname } = new URL(url);
  const failure = (what: string, isRefusal: boolean): TokenError =>
    new TokenError(`The token endpoint at ${origin}${pathname} ${what}.`, isRefusal);
  const headers = {
    accept: "application/json",
    "content-type": "application/x-www-form-urlencoded",
    authorization: basicAuthorization(encodeURIComponent(client_id), encodeURIComponent(client_secret)),
  };
  const form = { grant_type: "client_credentials", ...(scope && { scope }), ...(audience && { audience }) };
  const body = new URLSearchParams(form).toString();
  const answer = await callHttp({ url, headers, body, tls, setting: "sasl.token_url", timeoutMs }).catch((error) => {
    throw failure(messageOf(error), false);
  });
  const token = answer.status === 200 ? granted.safeParse(answer.json).data : undefined;
  if (token === undefined) throw failure(explain(answer), answer.status === 400 || answer.status === 401);
  return { value: token.access_token, lifetimeMs: token.expires_in * 1000 };
}
