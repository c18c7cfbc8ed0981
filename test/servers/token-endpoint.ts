import { sign } from "node:crypto";
import { startHttp } from "./http.js";

export const CLIENT = { client_id: "reader", client_secret: "test secret/+" };
export const KEY_ID = "test";

const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString("base64url");

/** Grants `CLIENT` a JWT that lasts `seconds`, for the audience that it asks for. `key` signs it. */
export function startTokenEndpoint(key: string, seconds: number) {
  return startHttp(({ headers, body }) => {
    const form = new URLSearchParams(body);
    const login = atob(headers.authorization.replace("Basic ", "")).split(":").map(decodeURIComponent);
    if (login.join() !== Object.values(CLIENT).join()) return [401, { error: "invalid_client" }];
    if (form.get("grant_type") !== "client_credentials") return [400, { error: "unsupported_grant_type" }];
    const iat = Math.ceil(Date.now() / 1000);
    const claims = { sub: CLIENT.client_id, aud: form.get("audience"), iat: iat - 1, exp: iat + seconds };
    const signed = `${encode({ alg: "RS256", kid: KEY_ID })}.${encode(claims)}`;
    const signature = sign("sha256", Buffer.from(signed), key).toString("base64url");
    return [200, { access_token: `${signed}.${signature}`, token_type: "Bearer", expires_in: seconds }];
  });
}
