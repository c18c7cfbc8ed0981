import { call } from "./api.js";
import { h, update } from "./dom.js";
import { ago, number, plural, utc } from "./format.js";
import { mapButton } from "./map-dialog.js";
import { badge, card, code, empty, facts, fill, linkTo, prose, table } from "./parts.js";

/** @typedef {import("./parts.js").Overview} Overview */
/** @typedef {import("../src/operations/held.js").HeldRecord} HeldRecord */

/** @param {string} reason */
const reasonBadge = (reason) => badge(reason === "missing_parent" || reason === "unsettled" ? "plain" : "warn", reason);

/**
 * @param {Overview["held"][number]} group
 * @param {Overview} overview
 * @param {boolean} withFix
 */
function groupItem(group, overview, withFix) {
  const { cause, reason, detail, events, source, source_account_id: account, since, fix } = group;
  const where = [source, account, `first held ${ago(since, overview.now)}`].filter(Boolean).join(" · ");
  return h(
    "li",
    { "data-key": cause },
    h(
      "div",
      {},
      h("p.title", {}, h("a", { href: linkTo("held", { cause }) }, plural(events, "event")), reasonBadge(reason)),
      h(withFix ? "p" : "p.one-line", {}, detail),
      h("p.faint", {}, where),
      withFix && h("p.fix", {}, prose(fix)),
    ),
    group.lacks_mapping && mapButton(group, overview),
  );
}

/**
 * With a limit, the largest groups in brief.
 * @param {Overview} overview
 * @param {number} [limit]
 */
export function groupList(overview, limit) {
  if (overview.held.length === 0)
    return empty("Nothing is held", "No event waits for a mapping, a parent or a repair.");
  return h(
    "ul.groups",
    {},
    overview.held.slice(0, limit).map((group) => groupItem(group, overview, limit === undefined)),
  );
}

/**
 * @param {URLSearchParams} query
 * @returns {import("./parts.js").View}
 */
export function heldView(query) {
  const cause = query.get("cause");
  if (cause !== null) return causeView(cause, query.get("after") ?? "0");
  const element = h("div");
  /** @param {Overview} overview */
  const refresh = (overview) => {
    const { parked, quarantined } = overview.events;
    const totals = h("span.faint", {}, `${number(quarantined)} quarantined, ${number(parked)} parked`);
    const rest = overview.held.length >= 200 && h("p.foot", {}, "These are the 200 largest causes.");
    update(element, card("Held events, by root cause", totals, groupList(overview), rest));
  };
  return { element, refresh };
}

/**
 * @param {string} cause
 * @param {string} after
 * @returns {import("./parts.js").View}
 */
function causeView(cause, after) {
  const [summary, list] = [h("div"), h("div")];
  /** @param {{ events: HeldRecord[], more: boolean }} answer */
  const show = ({ events, more }) => [
    events.length === 0
      ? empty("No events here")
      : table(events, [
          ["Event", ({ id }) => h("a", { href: linkTo("held", { cause, event: id }) }, id)],
          ["Reason", ({ reason }) => reasonBadge(reason)],
          ["Table", (one) => one.table ?? "–"],
          ["Key", ({ key }) => code(key), "wide"],
          ["Received", ({ received_at }) => utc(received_at)],
        ]),
    more && h("p.foot", {}, h("a", { href: linkTo("held", { cause, after: events.at(-1).id }) }, "Later events →")),
  ];
  /** @type {number | undefined} */
  let fewest;
  /** @param {Overview} overview */
  const refresh = (overview) => {
    const group = overview.held.find((one) => one.cause === cause);
    update(summary, group && card("Root cause", false, h("ul.groups", {}, groupItem(group, overview, true))));
    // New events go to the end of the list, so it is read again only when some have left.
    const count = group?.events ?? 0;
    if (fewest === undefined || count < fewest) {
      fill(list, call(`causes/${encodeURIComponent(cause)}/events?${new URLSearchParams({ after })}`).then(show));
    }
    fewest = count;
  };
  const back = h("a", { href: linkTo("held") }, "← All causes");
  return { element: h("div.stack", {}, back, summary, card("Events, oldest first", false, list)), refresh };
}

/**
 * @param {URLSearchParams} query
 * @returns {import("./parts.js").View}
 */
export function eventView(query) {
  const [id, cause] = [query.get("event") ?? "", query.get("cause")];
  const rowLink = (/** @type {{ table: string, key: string }} */ { table, key }) =>
    h("a", { href: linkTo("rows", { table, key }) }, `${table} `, code(key));
  /** @param {HeldRecord} record */
  const show = (record) => [
    facts({
      Reason: reasonBadge(record.reason),
      Detail: record.detail,
      Row: record.table !== null && record.key !== null ? rowLink(record) : record.table,
      "Waiting for": record.waiting_for && rowLink(record.waiting_for),
      Source: record.source,
      Account: record.source_account_id,
      Store: record.store_guid && code(record.store_guid),
      Received: utc(record.received_at),
      Position: record.position !== "null" && code(String(record.position)),
      Transport: code(JSON.stringify(record.transport)),
    }),
    h("h3", {}, "The message, untouched"),
    h("pre", {}, record.body),
  ];
  const content = h("div");
  fill(content, call(`events/${encodeURIComponent(id)}`).then(show));
  const back = h("a", { href: linkTo("held", cause ? { cause } : {}) }, cause ? "← Its root cause" : "← All causes");
  return { element: h("div.stack", {}, back, card(`Event ${id}`, false, content)) };
}
