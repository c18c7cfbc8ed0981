import { on } from "node:events";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { codeOf, messageOf } from "../base/errors.js";
import { openState } from "../state/open.js";
import { unpack } from "../state/packed-rows.js";
import { commit } from "../state/write-set.js";
import type { FromWriter, ToWriter } from "./writer.js";

// The entry point of the thread that commits a router's windows, while the router goes on with the next.

const port = parentPort as MessagePort;
const state = await openState(workerData);
for await (const [message] of on(port, "message") as AsyncIterable<[ToWriter]>) {
  if (message === "close") break;
  const writes = message.set.writes.map((write) => ("rows" in write ? { ...write, rows: unpack(write.rows) } : write));
  const answer = await commit(state, { ...message, set: { ...message.set, writes } }).then(
    (isOurs): FromWriter => ({ isOurs }),
    (error: unknown): FromWriter => ({ message: messageOf(error), code: codeOf(error) }),
  );
  port.postMessage(answer);
}
await state.close();
