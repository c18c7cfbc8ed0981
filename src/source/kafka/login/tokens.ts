export interface Token {
  readonly value: string;
  readonly lifetimeMs: number;
}

/** No token could be had. The message says why, and what to do. */
export class TokenError extends Error {
  /** The issuer refused the settings, so trying again cannot help. */
  readonly isRefusal: boolean;

  constructor(message: string, isRefusal: boolean) {
    super(message);
    this.isRefusal = isRefusal;
  }
}

/**
 * A provider that shares one token among a source's connections. The client logs in again when four fifths of a
 * session are over, and a session ends with its token. So a token is replaced at half its life, and that login always
 * gets a new one. While the issuer fails, the old one is used for as long as it lasts.
 */
export function sharedToken(issue: () => Promise<Token>): () => Promise<string> {
  let current: (Token & { readonly askedAt: number }) | undefined;
  let asking: Promise<string> | undefined;
  const youngerThan = (share: number): string | undefined =>
    current !== undefined && Date.now() - current.askedAt < share * current.lifetimeMs ? current.value : undefined;
  const renew = async (): Promise<string> => {
    const askedAt = Date.now();
    try {
      current = { ...(await issue()), askedAt };
      return current.value;
    } catch (error) {
      const old = youngerThan(0.9);
      if (old === undefined) throw error;
      return old;
    }
  };
  return async (): Promise<string> => {
    const fresh = youngerThan(0.5);
    if (fresh !== undefined) return fresh;
    asking ??= renew().finally(() => {
      asking = undefined;
    });
    return asking;
  };
}
