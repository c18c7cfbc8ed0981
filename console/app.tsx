import { type FunctionComponent, render, type VNode } from "preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { linkTo, type Query, useAddress } from "./address.js";
import { token } from "./api.js";
import { Banner, Condition } from "./concerns.js";
import { OpenDialog } from "./dialogs/open.js";
import { keepFocus } from "./focus.js";
import { SessionContext, useLive } from "./live.js";
import { HeldPage } from "./pages/held.js";
import { MappingsPage } from "./pages/mappings.js";
import { OverviewPage } from "./pages/overview.js";
import { RowsPage } from "./pages/rows.js";
import { TenantsPage } from "./pages/tenants.js";
import { Badge, Notice, Prose, submitting } from "./parts.js";

/** With the beat of two seconds, a server that hangs shows within ten. The server gives its state five. */
const STATUS_TIMEOUT_MS = 6000;

interface Page {
  readonly name: string;
  readonly title: string;
  readonly Content: FunctionComponent<{ readonly query: Query }>;
}

const OVERVIEW: Page = { name: "", title: "Overview", Content: OverviewPage };
const PAGES: readonly Page[] = [
  OVERVIEW,
  { name: "tenants", title: "Tenants", Content: TenantsPage },
  { name: "held", title: "Held events", Content: HeldPage },
  { name: "rows", title: "Find a row", Content: RowsPage },
  { name: "mappings", title: "Mappings", Content: MappingsPage },
];

/** Moves the token of a link out of the address bar, and gives the token in use. */
function takeToken(): string | null {
  const given = /^#token=(.+)/.exec(location.hash)?.[1];
  if (given !== undefined) {
    token.set(given);
    history.replaceState(null, "", location.pathname);
  }
  return token.get();
}

function App(): VNode {
  const [secret, setSecret] = useState(takeToken);
  const [wasRefused, setRefused] = useState(false);
  useEffect(() => addEventListener("hashchange", () => setSecret(takeToken())), []);
  const signIn = (typed: string): void => {
    token.set(typed);
    setSecret(typed);
  };
  const signOut = (): void => {
    token.forget();
    setSecret(null);
    setRefused(true);
  };
  return secret === null ? (
    <SignIn wasRefused={wasRefused} onToken={signIn} />
  ) : (
    <Console key={secret} onRefused={signOut} />
  );
}

function Brand(): VNode {
  return (
    <span class="brand">
      <img src="icon.svg" alt="" width="26" height="26" />
      tenant-cdc
    </span>
  );
}

function SignIn({
  wasRefused,
  onToken,
}: {
  readonly wasRefused: boolean;
  readonly onToken: (typed: string) => void;
}): VNode {
  const [typed, setTyped] = useState("");
  useLayoutEffect(() => document.querySelector("input")?.focus(), []);
  return (
    <main>
      <form class="card sign-in" onSubmit={submitting(() => onToken(typed.trim()))}>
        <Brand />
        <h1>Enter the token</h1>
        <p class="faint">
          <Prose text='Give a token from the configuration, or open the link that "tenant-cdc console" prints.' />
        </p>
        {wasRefused && <Notice tone="bad">That token is wrong, or the console has started again.</Notice>}
        <label class="field">
          <span>Token</span>
          <input
            type="password"
            required
            autocomplete="off"
            onInput={({ currentTarget }) => setTyped(currentTarget.value)}
          />
        </label>
        <button type="submit" class="primary">
          Open the console
        </button>
      </form>
    </main>
  );
}

function Console({ onRefused }: { readonly onRefused: () => void }): VNode {
  const { page: name, query, dialog } = useAddress();
  const page = PAGES.find((one) => one.name === name) ?? OVERVIEW;
  const { data: setup } = useLive("GET /setup", {}, STATUS_TIMEOUT_MS);
  const { data: status, error } = useLive("GET /status", {}, STATUS_TIMEOUT_MS);
  useEffect(() => {
    if (error?.status === 401) onRefused();
  }, [error]);
  const concerns = status?.concerns.filter(({ severity }) => severity === "critical" || page === OVERVIEW) ?? [];
  const isAlarming = error !== undefined || concerns[0]?.severity === "critical";
  useEffect(() => {
    document.title = `${isAlarming ? "(!) " : ""}${page.title} · tenant-cdc`;
  }, [page, isAlarming]);
  // Another record, or another page of a list, starts at its top. A filter that is being typed does not.
  const record = JSON.stringify([name, query.id, query.cause, query.event]);
  useLayoutEffect(() => void scrollTo(0, 0), [record, query.offset, query.after]);
  return (
    <>
      <header>
        <div class="bar">
          <Brand />
          <nav aria-label="Pages">
            {PAGES.map((one) => (
              <a key={one.name} href={linkTo(one.name)} aria-current={one === page ? "page" : undefined}>
                {one.title}
              </a>
            ))}
          </nav>
          <span class="badges" role="status">
            {setup?.token.access === "read-only" && <Badge tone="plain">Read-only</Badge>}
            {error ? <Badge tone="bad">Out of date</Badge> : status && <Condition status={status} />}
          </span>
        </div>
      </header>
      <div id="concerns" role="alert">
        {error ? (
          <Banner
            severity="critical"
            what={`${error.message}${status ? " What you see is out of date." : ""}`}
            since={status?.now ?? null}
            now={new Date().toISOString()}
            fix={`${error.status === null ? 'Check that "tenant-cdc run" or "tenant-cdc console" still runs. ' : ""}This page keeps trying.`}
          />
        ) : (
          status && concerns.map((one) => <Banner key={one.what} {...one} now={status.now} />)
        )}
      </div>
      <main tabIndex={-1} class={error ? "stale" : undefined}>
        {setup && status ? (
          <SessionContext.Provider value={{ setup, status }}>
            <page.Content key={record} query={query} />
            {dialog && <OpenDialog key={JSON.stringify(dialog)} request={dialog} />}
          </SessionContext.Provider>
        ) : (
          !error && <p class="empty">Loading…</p>
        )}
      </main>
    </>
  );
}

keepFocus();
render(<App />, document.body.appendChild(document.createElement("div")));
