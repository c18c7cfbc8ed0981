import { FatalError } from "../base/errors.js";
import type { Problem, Reason } from "../model/problem.js";
import type { Task } from "../model/task.js";
import { plainValue } from "../values/key-value.js";
import type { Account, Scope } from "./scope.js";
import type { Seen } from "./seen.js";
import { noFacts, type TableFacts } from "./table-facts.js";

const OUTCOMES = ["routed", "duplicate", "superseded", "ignored", "parked", "quarantined", "discarded"] as const;
export type Outcome = (typeof OUTCOMES)[number];
export type Counts = Record<"received" | Outcome, number>;

export function noCounts(): Counts {
  return { received: 0, routed: 0, duplicate: 0, superseded: 0, ignored: 0, parked: 0, quarantined: 0, discarded: 0 };
}

/** Each source numbers its records within a range of its own, so routers need no shared counter. */
export const IDS_PER_SOURCE: number = 2 ** 40;

export interface CauseName {
  /** `unsettled` rows wait for the end of a replay or discard, so that only their newest event is resolved. */
  readonly reason: Reason | "unsettled";
  readonly account: string | null;
  readonly store: string | null;
  readonly table: string | null;
  readonly problem: Problem;
}

export const UNSETTLED: CauseName = {
  reason: "unsettled",
  account: null,
  store: null,
  table: null,
  problem: { code: "unsettled" },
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
  /** The furthest that a commit time has been ahead of our clock, in milliseconds. */
  clockLead: number;
  /** The id of the last retraction, or 0. */
  lastRetraction: number;
  /** The tenants with retractions that no loader has been told of. */
  retractFrom: string[];
  /** The order of the last history entry, or 0. */
  lastOrder: number;
  /** Rows with a lower id are from before the state recorded which tenants have had a row. */
  readonly holdersKnownFrom: number;
  /** The search for deleted rows' records that are older than `retain`: when the last began, and where one under way has got to. */
  expiry: { readonly startedAt: number; readonly before: number; after: number | null } | null;
}

interface Changed {
  readonly accounts: Set<Account>;
  readonly scopes: Set<Scope>;
  /** Nearly every window changes a scope's timeline and an account's newest version, and nothing else of them. */
  readonly timelines: Set<Scope>;
  readonly newest: Set<Account>;
  readonly causes: Set<Cause>;
  readonly names: Set<Name>;
}

/** What a router keeps between windows: all that it knows of its source, apart from rows and held events. */
export class SourceCatalog {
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
    newest: new Set(),
    causes: new Set(),
    names: new Set(),
  };
  readonly #scopesByName = new Map<string, Map<string, Scope>>();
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

  /** Orders are near the time in microseconds, so that they go on rising after the state is restored or replaced. */
  newOrder(now: number): number {
    this.progress.lastOrder = Math.max(this.progress.lastOrder + 1, now * 1000);
    return this.progress.lastOrder;
  }

  account(name: string): Account {
    let account = this.accounts.get(name);
    if (account === undefined) {
      account = {
        id: this.newId(),
        name: copyOutOfChunk(name),
        schema: null,
        sample: null,
        snapshotFloor: null,
        generations: [],
        clockOverlap: null,
        newest: null,
        audience: null,
      };
      this.accounts.set(account.name, account);
      this.changed.accounts.add(account);
    }
    return account;
  }

  findScope(accountName: string, table: string): Scope | undefined {
    return this.#scopesByName.get(accountName)?.get(table);
  }

  scopesOf(accountName: string): Scope[] {
    return [...(this.#scopesByName.get(accountName)?.values() ?? [])];
  }

  scope(accountName: string, table: string): Scope {
    let scope = this.findScope(accountName, table);
    if (scope === undefined) {
      scope = {
        id: this.newId(),
        account: this.account(accountName),
        table: copyOutOfChunk(table),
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
    Object.assign(scope.facts, copyOutOfChunk(facts));
    this.changed.scopes.add(scope);
  }

  addScope(scope: Scope): void {
    const byTable = this.#scopesByName.get(scope.account.name) ?? new Map<string, Scope>();
    this.#scopesByName.set(scope.account.name, byTable.set(scope.table, scope));
    this.scopes.set(scope.id, scope);
  }

  cause(name: CauseName): Cause {
    let cause = this.#causesByName.get(causeKey(name));
    if (cause === undefined) {
      cause = { ...copyOutOfChunk(name), id: this.newId(), events: 0, since: 0 };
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
export function copyOutOfChunk<T>(value: T): T {
  return structuredClone(value);
}

function causeKey({ reason, account, store, table, problem }: CauseName): string {
  return JSON.stringify([reason, account, store, table, problem]);
}
