/** The right to route a source for now. It keeps routers from getting in each other's way, and the turn keeps them safe. */
export interface Grant {
  /** Fires when the source should go to another process, or has gone. */
  readonly ended: AbortSignal;
  /** False if the source has gone. */
  confirm(): Promise<boolean>;
  /** Never fails. */
  release(): Promise<void>;
}

/** Decides which of a thread's sources it routes. */
export interface SourceGrants {
  /** Undefined while the source is another process's to route. */
  take(source: string): Promise<Grant | undefined>;
  /** The fault may be this machine's alone, so others come first for a while. */
  noteFailure(source: string): void;
  /** This process will not route the source again. */
  withdraw(source: string): void;
  close(): Promise<void>;
}

/** An embedded state has one process, which the lock on its folder sees to. */
export const SOLE_ROUTER: SourceGrants = {
  take: async () => ({ ended: new AbortController().signal, confirm: async () => true, release: async () => {} }),
  noteFailure: () => {},
  withdraw: () => {},
  close: async () => {},
};
