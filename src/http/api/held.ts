import { UsageError } from "../../base/errors.js";
import { causesOfStore, causeView, rootCauseOf } from "../../operations/causes.js";
import { explainRow } from "../../operations/explain.js";
import { discardHeld, type HeldRecord, listHeld, replayHeld, showHeld } from "../../operations/held.js";
import { withLake } from "../../operations/mark.js";
import { stringifyExact } from "../../values/json.js";
import { type Handlers, HttpError, pageOf } from "./handler.js";

export const HELD: Handlers<"causes" | "held-events" | "explain"> = {
  "GET /causes": async (input, { views }) =>
    pageOf(causesOfStore(await views.causes.read(), input), input, (one) => [
      one.source,
      one.source_account_id,
      one.store_guid,
      one.table,
      one.reason,
      one.detail,
    ]),

  "GET /causes/{cause}": async ({ cause }, { views }) => {
    const found = (await views.causes.read()).find((one) => one.cause === cause);
    if (found !== undefined) return found;
    throw new HttpError(404, "No event is held for this cause. They were released or discarded, or have another now.");
  },

  "GET /held-events": async ({ after, limit, ...selection }, { control }) => {
    const found: Omit<HeldRecord, "body">[] = [];
    for await (const { body, ...rest } of listHeld(control, selection, { after, limit: limit + 1 })) found.push(rest);
    const items = found.slice(0, limit);
    return { items, next: found.length > limit ? (items.at(-1)?.id ?? null) : null };
  },

  "GET /held-events/{event}": async ({ event }, { control }) => {
    const record = await showHeld(control, event).catch((error: unknown) => {
      throw error instanceof UsageError ? new HttpError(404, error.message) : error;
    });
    const position = record.position === null ? null : stringifyExact(record.position);
    return { ...record, position, root_cause: await rootCauseOf(control, event) };
  },

  "POST /held-events/discard": async ({ all, dry_run, ...selection }, { change }) => ({
    events: await change((control) => discardHeld(control, selection)),
  }),

  "POST /held-events/replay": async ({ dry_run, ...selection }, { change }) => ({
    events: await change((control) => replayHeld(control, selection)),
  }),

  "POST /explain": (query, { control }) =>
    withLake(control, async (lake) => {
      // A pasted key often has spaces around it. A row may have them too, so the key as given comes first.
      const key = query.key.map((part) => part.trim());
      const exact = await explainRow(control, lake, query);
      const isPadded = key.some((part, at) => part !== query.key[at]);
      const found = exact.length === 0 && isPadded ? await explainRow(control, lake, { ...query, key }) : exact;
      return { items: found.map((row) => ({ ...row, root_cause: row.root_cause && causeView(row.root_cause) })) };
    }),
};
