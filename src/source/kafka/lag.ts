import { messageOf } from "../../base/errors.js";
import type { SourceContext } from "../source.js";
import type { Cluster } from "./cluster.js";
import { parseCursor } from "./cursor.js";
import { patiently } from "./resume.js";

/** Copies the state's cursor to a consumer group, for tools that show lag. Nothing reads it back or waits for it. */
export class LagReporter {
  readonly #cluster: Cluster;
  readonly #group: string;
  readonly #context: SourceContext;
  #waiting: string | undefined;
  #sending: Promise<void> | undefined;
  #failing = false;

  constructor(cluster: Cluster, group: string, context: SourceContext) {
    this.#cluster = cluster;
    this.#group = group;
    this.#context = context;
  }

  report(cursor: string): void {
    this.#waiting = cursor;
    this.#sending ??= this.#send();
  }

  async flush(): Promise<void> {
    await this.#sending;
  }

  async #send(): Promise<void> {
    const { name, log } = this.#context;
    for (let cursor = this.#waiting; cursor !== undefined; cursor = this.#waiting) {
      this.#waiting = undefined;
      try {
        await patiently(async () => {
          const topics = [...parseCursor(cursor, name)].filter(([topic]) => this.#cluster.selects(topic));
          await this.#cluster.commit(
            this.#group,
            topics.map(([topic, { offsets }]) => [topic, offsets]),
          );
        });
        this.#failing = false;
      } catch (error) {
        const text = `Group ${this.#group} will show too much lag, but no event is affected. ${messageOf(error)}`;
        if (!this.#failing) log.warn({ source: name }, text);
        this.#failing = true;
      }
    }
    this.#sending = undefined;
  }
}
