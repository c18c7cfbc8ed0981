import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";
import { isIP } from "node:net";

export const SAFE_HEADERS: Readonly<Record<string, string>> = {
  "content-security-policy": [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // The browser then refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join("; "),
  "cache-control": "no-store",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "same-origin",
  "x-content-type-options": "nosniff",
};

/** Anybody can point a name of theirs at this machine, and so make their page same-origin. An address is safe. */
export function isOwnHost({ host = "" }: IncomingHttpHeaders, names: readonly string[]): boolean {
  const [, bracketed, plain] = /^(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d{1,5})?$/.exec(host.toLowerCase()) ?? [];
  const name = bracketed ?? plain;
  return (
    name !== undefined && (name === "localhost" || names.some((one) => one.toLowerCase() === name) || isIP(name) !== 0)
  );
}

/** Browsers say where a request comes from; where they do not, the origin tells. Other clients send neither. */
export function isCrossSite({ "sec-fetch-site": site, origin, host }: IncomingHttpHeaders): boolean {
  if (site !== undefined) return site !== "same-origin" && site !== "none";
  return origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`;
}

export interface Token {
  readonly name: string;
  readonly secret: string;
  readonly access: "read-only" | "read-write";
  /** What the audit log calls whoever has it. */
  readonly actor: string;
}

export function findToken({ authorization = "" }: IncomingHttpHeaders, tokens: readonly Token[]): Token | undefined {
  const given = /^Bearer (.+)$/i.exec(authorization)?.[1];
  if (given === undefined) return undefined;
  // Digests have one length. Node reads a header's bytes as Latin-1.
  const digest = (bytes: Buffer): Buffer => createHash("sha256").update(bytes).digest();
  const wanted = digest(Buffer.from(given, "latin1"));
  return tokens.find(({ secret }) => timingSafeEqual(wanted, digest(Buffer.from(secret.trim()))));
}
