import { useEffect, useState } from "preact/hooks";

// What the page shows is in its address, so that it can be shared. An open dialog is in the history entry instead:
// Back closes it, and no link can open one.

export interface Store {
  readonly source: string;
  readonly account: string;
  readonly store: string;
}

export type DialogRequest =
  | { readonly kind: "map" | "ignore"; readonly store: Store }
  | { readonly kind: "pause" | "resume" | "rebuild" | "register"; readonly tenant: string }
  | {
      readonly kind: "discard";
      readonly detail: string;
      readonly events: { readonly kind: "parked" | "quarantined"; readonly cause?: string; readonly ids?: string[] };
    };

export type Query = Readonly<Partial<Record<string, string>>>;

interface Address {
  readonly page: string;
  readonly query: Query;
  readonly dialog: DialogRequest | undefined;
}

function read(): Address {
  const [, page = "", query] = /^#\/([^?]*)\??(.*)/s.exec(location.hash) ?? [];
  return { page, query: Object.fromEntries(new URLSearchParams(query)), dialog: history.state?.dialog };
}

function announce(): void {
  dispatchEvent(new Event("popstate"));
}

export function useAddress(): Address {
  const [address, setAddress] = useState(read);
  useEffect(() => {
    const update = (): void => setAddress(read());
    addEventListener("popstate", update);
    return (): void => removeEventListener("popstate", update);
  }, []);
  return address;
}

export function linkTo(page: string, query: Query = {}): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#/${page}${given.length > 0 ? `?${new URLSearchParams(given)}` : ""}`;
}

/** A link to this page, with some of its parameters changed. */
export function linkWith(changes: Query): string {
  const { page, query } = read();
  return linkTo(page, { ...query, ...changes });
}

/** Changes a filter, and goes to the first page of the list. It adds no history entry, as it is called for each letter. */
export function setFilter(changes: Query): void {
  history.replaceState(null, "", linkWith({ ...changes, offset: undefined }));
  announce();
}

export function openDialog(dialog: DialogRequest): void {
  history.pushState({ dialog }, "");
  announce();
}

export function closeDialog(): void {
  if (read().dialog === undefined) return;
  // Going back takes a moment, in which a second call would leave the page too.
  history.replaceState(null, "");
  history.back();
}
