import { isIP } from "node:net";
import { Connection, type SASLOptions } from "@platformatic/kafka";
import type { KafkaSourceConfig } from "../../config/kafka-source.js";
import { explain } from "./faults.js";
import { saslOptions } from "./login/sasl.js";

const CONNECT_TIMEOUT_MS = 10_000;
export const REQUEST_TIMEOUT_MS = 30_000;

/** One connection to each broker, opened on first use. Every call has a deadline. */
export class Connections {
  readonly #config: KafkaSourceConfig;
  readonly #sasl: SASLOptions | undefined;
  readonly #open = new Map<string, { connection: Connection; ready: Promise<void> }>();
  #closed = false;

  constructor(config: KafkaSourceConfig) {
    this.#config = config;
    this.#sasl = saslOptions(config.sasl);
  }

  /** Makes one request of the broker at HOST:PORT. */
  async call<T>(address: string, request: (connection: Connection) => Promise<T>): Promise<T> {
    if (this.#closed) throw new Error("The Kafka source is closed.");
    const entry = this.#open.get(address) ?? this.#connect(address);
    const { connection, ready } = entry;
    // The socket's error says why a request failed. The request itself only learns that the connection closed.
    let socketError: unknown;
    const remember = (error: unknown): void => {
      socketError ??= error;
    };
    connection.on("error", remember);
    try {
      await ready;
      if (connection.status === "reauthenticating") await connection.ready();
      return await request(connection);
    } catch (error) {
      // Only an answer from the broker shows that the connection is still good.
      if (!(error instanceof AggregateError)) this.#drop(address, connection);
      throw explain(socketError ?? error, address, this.#config);
    } finally {
      connection.off("error", remember);
    }
  }

  close(): void {
    this.#closed = true;
    for (const [address, { connection }] of this.#open) this.#drop(address, connection);
  }

  #connect(address: string): { connection: Connection; ready: Promise<void> } {
    const colon = address.lastIndexOf(":");
    const host = address.slice(0, colon).replace(/^\[|\]$/g, "");
    const connection = new Connection("tenant-cdc", {
      connectTimeout: CONNECT_TIMEOUT_MS,
      requestTimeout: REQUEST_TIMEOUT_MS,
      tls: this.#config.tls,
      tlsServerName: this.#config.tls !== undefined && isIP(host) === 0,
      sasl: this.#sasl,
    });
    const drop = (): void => this.#drop(address, connection);
    connection.on("error", drop).on("close", drop);
    const connect = async (): Promise<void> => connection.connect(host, Number(address.slice(colon + 1)));
    const entry = { connection, ready: connect() };
    this.#open.set(address, entry);
    return entry;
  }

  #drop(address: string, connection: Connection): void {
    if (this.#open.get(address)?.connection === connection) this.#open.delete(address);
    // Closing stops the client's timers, but would wait for a broker that has hung.
    connection.close(() => {});
    connection.socket?.destroy();
  }
}
