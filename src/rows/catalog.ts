import { FatalError } from "../base/errors.js";
import type { Reason } from "../decode/event.js";
import type { Home } from "../decode/table-names.js";
import type { ClockOverlap, Generation, Stamp, Version } from "../model/version.js";
import type { Task } from "../ownership/task.js";
import type { Seen } from "../router/seen.js";
import { plainValue } from "../values/key-value.js";
import type { Shape } from "../values/shape.js";
import { type Drift, noFacts, type TableFacts } from "./table-facts.js";

export const OUTCOMES = ["routed", "duplicate", "superseded", "ignored", "parked", "quarantined", "discarded"] as const;
export type Outcome = (typeof OUTCOMES)[number];
export type Counts = Record<"received" | Outcome, number>;

export function noCounts(): Counts {
  return { received: 0, routed: 0, duplicate: 0, superseded: 0, ignored: 0, parked: 0, quarantined: 0, discarded: 0 };
}

/** Each source numbers its records within a range of its own, so routers need no shared counter. */
export const IDS_PER_SOURCE: number = 2 ** 40;

export interface Account {
  readonly id: number;
  readonly name: string;
  /** The first schema seen. */
  schema: string | null;
  /** The `source` of its first event, as JSON, on which a new account rule can be tried. */
  sample: string | null;
  snapshotFloor: string | null;
  generations: Generation[];
  /** What the events that are held as regressed have shown of a clock that went back. */
  clockOverlap: ClockOverlap | null;
}

/** The newest event of a table, if it was a delete: the next may show that it was half of a key change. */
export interface LastDelete {
  readonly logRecord: string;
  readonly rowId: number;
  readonly keyHash: number;
  readonly spelling: number;
  /** The row's `deleted` mark before this, which a key change puts back. */
  readonly earlier?: Stamp;
  readonly store: string | null;
  readonly image: string | null;
  readonly cascaded: boolean;
  /** In quarantine, so that what it will leave to a new key is not yet known. */
  readonly held: boolean;
  readonly replayed: boolean;
}

/** One table of one account. */
export interface Scope {
  readonly id: number;
  readonly account: Account;
  readonly table: string;
  /** Those that its events came from. */
  schemas: readonly string[];
  /** The newest truncate. */
  floor: Stamp | null;
  /** Newest first. A replay may come between the halves of a key change, so its last delete is kept beside the stream's. */
  lastDeletes: readonly LastDelete[];
  readonly facts: TableFacts;
  drift: readonly Drift[];
  /** See `timeline.ts`. */
  timeline: Version[];

  // The rest only spares look-ups, and is not stored.
  /** The cause of events that wait for a row of this table. */
  notReceived?: Cause;
  /** Where events can come from with no further check. */
  trustedHome?: Home;
  /** The layout's columns, as the decoder's own objects. */
  lastLayout?: readonly [columns: readonly string[], shape: Shape | null, streamed: boolean];
}

/** The schemas that a scope takes its rows from. None until one is set or pinned. */
export function schemasOf(
  table: { readonly schema?: readonly string[] } | undefined,
  { account }: Scope,
): readonly string[] {
  return table?.schema ?? (account.schema === null ? [] : [account.schema]);
}

export interface CauseName {
  /** `unsettled` rows wait for the end of a replay or discard, so that only their newest event is resolved. */
  readonly reason: Reason | "unsettled";
  readonly account: string | null;
  readonly store: string | null;
  readonly table: string | null;
  readonly detail: string;
}

export const UNSETTLED: CauseName = {
  reason: "unsettled",
  account: null,
  store: null,
  table: null,
  detail: "being replayed or discarded",
};

/** Why events are held, at the root: a parked event shares the cause of the ancestor that it waits for. */
export interface Cause extends CauseName {
  readonly id: number;
  events: number;
  since: number;
}

/** A store, tenant or shape, which rows refer to by number. */
export interface Name {
  readonly id: number;
  readonly text: string;
}

/** What a window's commit writes to its source's record. */
export interface Progress {
  cursor: string | null;
  /** Numbers the source's records: rows, held events, names and so on. */
  nextId: number;
  /** Numbers messages in transport order. */
  nextArrival: number;
  readonly counts: Counts;
  readonly agenda: Task[];
  /** The registries' revision, and the last intent, that the agenda takes into account. */
  revision: number;
  lastIntent: number;
  /** The commit time of the latest event read. */
  lastEventAt: number | null;
  /** When it was read. */
  routedAt: number;
}

interface Changed {
  readonly accounts: Set<Account>;
  readonly scopes: Set<Scope>;
  /** Nearly every window changes these, and nothing else of their scope. */
  readonly timelines: Set<Scope>;
  readonly causes: Set<Cause>;
  readonly names: Set<Name>;
}

/** What a router keeps between windows: all that it knows of its source, apart from rows and held events. */
export class Memory {
  readonly accounts: Map<string, Account> = new Map();
  readonly scopes: Map<number, Scope> = new Map();
  readonly causes: Map<number, Cause> = new Map();
  readonly texts: Map<number, string> = new Map();
  seen: Seen | undefined;
  /** What the next commit must write. */
  readonly changed: Changed = {
    accounts: new Set(),
    scopes: new Set(),
    timelines: new Set(),
    causes: new Set(),
    names: new Set(),
  };
  readonly #scopesByName = new Map<Account, Map<string, Scope>>();
  readonly #causesByName = new Map<string, Cause>();
  readonly #nameIds = new Map<string, number>();
  /** By their plain value, the names that are spelt otherwise. */
  readonly #respelt = new Map<string, number[]>();

  constructor(
    readonly source: string,
    readonly sourceId: number,
    readonly progress: Progress,
  ) {}

  newId(): number {
    if (this.progress.nextId >= (this.sourceId + 1) * IDS_PER_SOURCE) {
      throw new FatalError(
        `Source ${this.source} has stored a trillion rows and held events, which is all that one source can. ` +
          "Nothing is lost. Give it a new name, map its stores under that, and take a snapshot.",
      );
    }
    return this.progress.nextId++;
  }

  account(name: string): Account {
    let account = this.accounts.get(name);
    if (account === undefined) {
      account = {
        id: this.newId(),
        name: kept(name),
        schema: null,
        sample: null,
        snapshotFloor: null,
        generations: [],
        clockOverlap: null,
      };
      this.accounts.set(account.name, account);
      this.changed.accounts.add(account);
    }
    return account;
  }

  findScope(accountName: string, table: string): Scope | undefined {
    const account = this.accounts.get(accountName);
    return account && this.#scopesByName.get(account)?.get(table);
  }

  scopesOf(accountName: string): Scope[] {
    const account = this.accounts.get(accountName);
    return [...((account && this.#scopesByName.get(account)?.values()) ?? [])];
  }

  scope(accountName: string, table: string): Scope {
    let scope = this.findScope(accountName, table);
    if (scope === undefined) {
      scope = {
        id: this.newId(),
        account: this.account(accountName),
        table: kept(table),
        schemas: [],
        floor: null,
        lastDeletes: [],
        facts: noFacts(),
        drift: [],
        timeline: [],
      };
      this.addScope(scope);
      this.changed.scopes.add(scope);
    }
    return scope;
  }

  learn(scope: Scope, facts: Partial<TableFacts>): void {
    Object.assign(scope.facts, kept(facts));
    this.changed.scopes.add(scope);
  }

  addScope(scope: Scope): void {
    const byTable = this.#scopesByName.get(scope.account) ?? new Map<string, Scope>();
    this.#scopesByName.set(scope.account, byTable.set(scope.table, scope));
    this.scopes.set(scope.id, scope);
  }

  cause(name: CauseName): Cause {
    let cause = this.#causesByName.get(causeKey(name));
    if (cause === undefined) {
      cause = { ...kept(name), id: this.newId(), events: 0, since: 0 };
      this.addCause(cause);
      this.changed.causes.add(cause);
    }
    return cause;
  }

  addCause(cause: Cause): void {
    this.#causesByName.set(causeKey(cause), cause);
    this.causes.set(cause.id, cause);
  }

  findNameId(text: string): number | undefined {
    return this.#nameIds.get(text);
  }

  /** The names under which rows of a store may be kept, since events and mappings can spell it differently. */
  findStoreIds(store: string): number[] {
    const value = plainValue(store);
    return [this.#nameIds.get(value) ?? [], this.#respelt.get(value) ?? []].flat();
  }

  /** Zero stands for null. */
  nameId(text: string | null): number {
    if (text === null) return 0;
    let id = this.#nameIds.get(text);
    if (id === undefined) {
      id = this.newId();
      this.addName({ id, text });
      this.changed.names.add({ id, text });
    }
    return id;
  }

  addName({ id, text }: Name): void {
    this.#nameIds.set(text, id);
    this.texts.set(id, text);
    const value = plainValue(text);
    if (value !== text) this.#respelt.set(value, [...(this.#respelt.get(value) ?? []), id]);
  }
}

/** A copy to keep beyond a window. Text that was cut from a message would keep its source's whole block alive. */
export function kept<T>(value: T): T {
  return structuredClone(value);
}

function causeKey({ reason, account, store, table, detail }: CauseName): string {
  return `${reason}\n${account}\n${store}\n${table}\n${detail}`;
}
