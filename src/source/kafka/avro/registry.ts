import pRetry from "p-retry";
import { z } from "zod";
import { messageOf } from "../../../base/errors.js";
import type { SchemaRegistryConfig } from "../../../config/kafka-source.js";
import { type Answer, basicAuthorization, callHttp, HTTP_TIMEOUT_MS } from "../http.js";

export interface Patience {
  readonly timeoutMs: number;
  /** The pause after a call's first failure. */
  readonly pauseMs: number;
}

/** What the registry says of an id. Where it says nothing that can be relied on, a call throws. */
export type Registered =
  /** The schema comes last, after those that it refers to. */
  | { readonly kind: "avro"; readonly texts: readonly string[] }
  | { readonly kind: "unusable"; readonly why: string }
  | { readonly kind: "unknown" };

const ATTEMPTS = 3;
const MAX_REFERENCES = 100;
const MAX_CHARACTERS = 8 * 1024 * 1024;

const entry = z.object({
  schema: z.string(),
  schemaType: z.string().nullish(),
  references: z.array(z.object({ subject: z.string(), version: z.int() })).nullish(),
});
/** A registry's own "not found" has such a code. A wrong path, or another web server, gives a plain 404. */
const notFound = z.object({ error_code: z.int().min(40_400).max(40_499) });

type Entry = z.output<typeof entry>;

function explain({ status }: Answer): string {
  if (status === 401 || status === 403) {
    return `answered ${status}. Check schema_registry.username and schema_registry.password, and that they may read schemas`;
  }
  if (status >= 500 || status === 429) return `answered ${status}. Check its health and its log`;
  return (
    `answered ${status}, but not as a schema registry does. Check schema_registry.url. ` +
    "For Apicurio, it ends in /apis/ccompat/v7"
  );
}

/** The few reads that the source makes of a registry with Confluent's API. */
export class Registry {
  readonly url: string;
  readonly patience: Patience;
  readonly #config: SchemaRegistryConfig;

  constructor(config: SchemaRegistryConfig, patience: Patience = { timeoutMs: HTTP_TIMEOUT_MS, pauseMs: 500 }) {
    this.url = config.url.replace(/\/+$/, "");
    this.patience = patience;
    this.#config = config;
  }

  /** Throws unless a registry answers. */
  async greet(): Promise<void> {
    await this.#get("/schemas/types", ({ status, json }) => (status === 200 && Array.isArray(json)) || undefined);
  }

  async find(id: number): Promise<Registered> {
    const root = await this.#entry(`/schemas/ids/${id}`);
    if (root === null) return { kind: "unknown" };
    if ((root.schemaType ?? "AVRO") !== "AVRO") return { kind: "unusable", why: "it is not an Avro schema" };
    const texts: string[] = [];
    const why = await this.#gather(root, texts, new Set());
    return why === undefined ? { kind: "avro", texts } : { kind: "unusable", why };
  }

  /** Adds a schema to `texts`, after all that it refers to. Says why, if it cannot. */
  async #gather({ schema, references }: Entry, texts: string[], seen: Set<string>): Promise<string | undefined> {
    for (const { subject, version } of references ?? []) {
      const path = `/subjects/${encodeURIComponent(subject)}/versions/${version}`;
      if (seen.has(path)) continue;
      if (seen.add(path).size > MAX_REFERENCES) return `it refers to more than ${MAX_REFERENCES} others`;
      const other = await this.#entry(`${path}?deleted=true`);
      if (other === null) return `it refers to version ${version} of ${subject}, which the registry lacks`;
      const why = await this.#gather(other, texts, seen);
      if (why !== undefined) return why;
    }
    texts.push(schema);
    return texts.reduce((sum, text) => sum + text.length, 0) > MAX_CHARACTERS ? "it is over 8 MB" : undefined;
  }

  #entry(path: string): Promise<Entry | null> {
    return this.#get(path, ({ status, json }) => {
      if (status === 404 && notFound.safeParse(json).success) return null;
      return status === 200 ? entry.safeParse(json).data : undefined;
    });
  }

  /** `read` gives undefined for an answer that is not the one expected. No error quotes an answer's body. */
  async #get<T>(path: string, read: (answer: Answer) => T | undefined): Promise<T> {
    const { username, password = "", tls } = this.#config;
    const { timeoutMs, pauseMs } = this.patience;
    const headers = {
      accept: "application/vnd.schemaregistry.v1+json, application/json",
      ...(username !== undefined && { authorization: basicAuthorization(username, password) }),
    };
    const attempt = async (): Promise<T> => {
      const answer = await callHttp({ url: this.url + path, headers, tls, setting: "schema_registry.url", timeoutMs });
      const value = read(answer);
      if (value === undefined) throw new Error(explain(answer));
      return value;
    };
    try {
      return await pRetry(attempt, { retries: ATTEMPTS - 1, minTimeout: pauseMs });
    } catch (cause) {
      throw new Error(`The schema registry at ${this.url} ${messageOf(cause)}.`, { cause });
    }
  }
}
