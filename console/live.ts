import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Answer, Endpoint, Sent } from "../src/http/api/contract.js";
import { type ApiError, asApiError, call, type Setup, type Status } from "./api.js";

const TICK_MS = 2000;

/** All that is on the page is read on one beat, so that the server can answer it from one reading. */
const beat = new EventTarget();

function tick(): void {
  if (!document.hidden) beat.dispatchEvent(new Event("tick"));
}
setInterval(tick, TICK_MS);
document.addEventListener("visibilitychange", tick);

/** Reads everything again now, and drops the answers that are on their way. */
export function refresh(): void {
  beat.dispatchEvent(new Event("refresh"));
}

export interface Live<T> {
  /** The last answer. It stays while the server is away, and goes when the server refuses the request. */
  readonly data?: T;
  readonly error?: ApiError;
  /** True while `data` answers an earlier input. */
  readonly isBusy: boolean;
}

/** An endpoint's answer, kept up to date for as long as the component is on the page. */
export function useLive<E extends Endpoint>(endpoint: E, input: Sent<E>, timeoutMs?: number): Live<Answer<E>> {
  const request = JSON.stringify([endpoint, input]);
  const [last, setLast] = useState<Omit<Live<Answer<E>>, "isBusy"> & { readonly request?: string }>({});
  useEffect(() => {
    let pending: AbortController | undefined;
    const read = async (): Promise<void> => {
      pending?.abort();
      pending = new AbortController();
      const { signal } = pending;
      const outcome = await call(endpoint, input, { signal, timeoutMs }).then(
        (data) => ({ data, error: undefined }),
        (error: unknown) => ({ data: undefined, error: asApiError(error) }),
      );
      if (signal.aborted) return;
      pending = undefined;
      const isAway = outcome.error !== undefined && (outcome.error.status ?? 500) >= 500;
      setLast((before) => ({
        ...outcome,
        request,
        ...(isAway && before.request === request && { data: before.data }),
      }));
    };
    const ended = new AbortController();
    beat.addEventListener("tick", () => pending ?? read(), ended);
    beat.addEventListener("refresh", read, ended);
    void read();
    return (): void => {
      ended.abort();
      pending?.abort();
    };
  }, [request]);
  return { ...last, isBusy: last.request !== request };
}

interface Session {
  readonly setup: Setup;
  readonly status: Status;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (session === undefined) throw new Error("A page is drawn before the status has come.");
  return session;
}
