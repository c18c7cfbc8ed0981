import { once } from "node:events";
import { type IncomingMessage, request as plainRequest } from "node:http";
import { request as secureRequest } from "node:https";
import { codeOf, messageOf } from "../../base/errors.js";
import type { TlsConfig } from "../../config/kafka-source.js";
import { tlsFault } from "./faults.js";

export const HTTP_TIMEOUT_MS: number = 5000;
const MAX_ANSWER_BYTES = 8 * 1024 * 1024;

export interface Call {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  /** Makes it a POST. */
  readonly body?: string;
  readonly tls: TlsConfig | undefined;
  /** The setting that holds the URL. The `tls` beside it is named when a certificate is at fault. */
  readonly setting: `${string}.${string}`;
  readonly timeoutMs: number;
}

export interface Answer {
  readonly status: number;
  /** Undefined if the body is not JSON. */
  readonly json: unknown;
}

export function basicAuthorization(username: string, password: string): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;
}

async function readJson(response: IncomingMessage): Promise<unknown> {
  const parts: Buffer[] = [];
  let bytes = 0;
  for await (const part of response as AsyncIterable<Buffer>) {
    bytes += part.length;
    if (bytes > MAX_ANSWER_BYTES) throw new Error("its answer is over 8 MB");
    parts.push(part);
  }
  try {
    return JSON.parse(Buffer.concat(parts).toString());
  } catch {
    return undefined;
  }
}

/**
 * One request, with a deadline for all of it. A redirect is not followed, as it would take the credentials elsewhere.
 * An error's message goes on from the server's name, as "did not answer".
 */
export async function callHttp({ url, headers, body, tls, setting, timeoutMs }: Call): Promise<Answer> {
  const signal = AbortSignal.timeout(timeoutMs);
  try {
    // `fetch` has no way to take an authority or a client certificate.
    const send = new URL(url).protocol === "https:" ? secureRequest : plainRequest;
    const request = send(url, { ...tls, method: body === undefined ? "GET" : "POST", headers, signal });
    // An error that comes after the headers is also thrown by the response.
    request.on("error", () => {}).end(body);
    const [response] = (await once(request, "response")) as [IncomingMessage];
    return { status: response.statusCode ?? 0, json: await readJson(response) };
  } catch (cause) {
    const fault = tlsFault(codeOf(cause) ?? "", setting.replace(/\w+$/, "tls"), setting);
    const reason = signal.aborted ? `within ${timeoutMs / 1000} s` : `(${messageOf(cause).trim()})`;
    throw new Error(fault ?? `did not answer ${reason}. Check that it is running, and ${setting}`, { cause });
  }
}
