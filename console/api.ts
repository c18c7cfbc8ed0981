import type { Answer, Endpoint, Sent } from "../src/http/api/contract.js";

export type Setup = Answer<"GET /setup">;
export type Status = Answer<"GET /status">;
export type Tenant = Answer<"GET /tenants">["items"][number];
export type Cause = Answer<"GET /causes/{cause}">;
export type Explanation = Answer<"POST /explain">["items"][number];

const TOKEN = "tenant-cdc token";

/** The token lives in this tab alone. No cookie holds it, so no other site's request can carry it. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN),
  set: (value: string): void => sessionStorage.setItem(TOKEN, value),
  forget: (): void => sessionStorage.removeItem(TOKEN),
};

/** Its message is for a person to read. */
export class ApiError extends Error {
  constructor(
    message: string,
    /** Null if the server gave no answer. */
    readonly status: number | null,
  ) {
    super(message);
  }
}

export function asApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError(String(error), null);
}

interface CallOptions {
  readonly signal?: AbortSignal;
  readonly timeoutMs?: number;
}

export async function call<E extends Endpoint>(
  endpoint: E,
  input: Sent<E>,
  { signal, timeoutMs = 30_000 }: CallOptions = {},
): Promise<Answer<E>> {
  const [method, template = ""] = endpoint.split(" ");
  const fields = new Map(Object.entries(input).filter(([, value]) => value !== undefined));
  const path = template.replace(/\{(\w+)\}/g, (_match, name: string): string => {
    const value = encodeURIComponent(String(fields.get(name)));
    fields.delete(name);
    return value;
  });
  const query = new URLSearchParams([...fields].map(([name, value]) => [name, String(value)]));
  // A header holds bytes, and a token may hold any letter.
  const authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token.get() ?? ""))}`;
  const [url, request]: [string, RequestInit] =
    method === "GET"
      ? [`${path}?${query}`, { headers: { authorization } }]
      : [
          path,
          {
            method,
            headers: { authorization, "content-type": "application/json" },
            body: JSON.stringify(Object.fromEntries(fields)),
          },
        ];
  const limit = AbortSignal.any([AbortSignal.timeout(timeoutMs), ...(signal ? [signal] : [])]);
  const response = await fetch(`api/v1${url}`, { ...request, signal: limit }).catch(() => undefined);
  if (response === undefined) throw new ApiError("The console's server does not answer.", null);
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer !== undefined) return answer;
  if (typeof answer?.error === "string") throw new ApiError(answer.error, response.status);
  throw new ApiError(`The server's answer, of status ${response.status}, cannot be read.`, null);
}
