import { chart, ratesOf } from "./chart.js";
import { h, update } from "./dom.js";
import { ago, duration, number, plural } from "./format.js";
import { groupList } from "./held.js";
import { badge, card, empty, linkTo, notice, prose, table } from "./parts.js";
import { tenantTable, worstFirst } from "./tenants.js";

/** @typedef {import("./parts.js").Overview} Overview */

/** As long as the health check waits. */
const SILENT_MS = 180_000;

/**
 * @param {Overview["sources"][number]} source
 * @param {number} now
 * @returns {[import("./parts.js").Tone, string]}
 */
function stateOf({ error, router, polled_at }, now) {
  if (error !== null) return ["bad", "failing"];
  if (router === null) return ["plain", "not running"];
  return polled_at !== null && now - Date.parse(polled_at) > SILENT_MS ? ["bad", "not polling"] : ["good", "routing"];
}

/** @param {Overview} overview */
export function conditionOf({ sources, now }) {
  const states = sources.map((source) => stateOf(source, now));
  const bad = states.find(([tone]) => tone === "bad");
  if (bad !== undefined) return badge("bad", `A source is ${bad[1]}`);
  const routed = states.filter(([tone]) => tone === "good").length;
  if (routed === 0) return badge("plain", "Pipeline not running");
  return routed < sources.length ? badge("warn", "A source is not running") : badge("good", "Pipeline running");
}

/** @returns {import("./parts.js").View} */
export function overviewView() {
  const element = h("div.stack");
  return { element, refresh: (overview) => update(element, contentOf(overview)) };
}

/** @param {Overview} overview */
function contentOf(overview) {
  const { events, tenants, held, drift, columns, registry, flow } = overview;
  const rates = ratesOf(flow);
  const legend = h("span.legend", {}, h("span.received", {}, "Received"), h("span.routed", {}, "Routed"));
  const all = (/** @type {string} */ page, /** @type {string} */ text) => h("a", { href: linkTo(page) }, text);
  const outcomes = Object.entries(events).map(([name, count]) =>
    h("div", {}, h("dt", {}, name), h("dd", {}, number(count))),
  );
  return [
    stages(overview, rates.at(-1)?.received ?? 0),
    card("Events a second", legend, chart(rates), h("dl.outcomes", {}, outcomes)),
    h(
      "div.columns",
      {},
      card("Held events, by root cause", held.length > 0 && all("held", "All causes"), groupList(overview, 3)),
      card(
        "Tenants",
        tenants.length > 0 && all("tenants", "All tenants"),
        tenantTable(worstFirst(tenants).slice(0, 5)),
      ),
    ),
    registry !== null &&
      (registry.error !== null || registry.refused > 0) &&
      card("Registry queries", false, registryNotices(registry)),
    drift.length > 0 && card("Schema drift", false, drift.map(driftNotice)),
    columns.length > 0 && card("Columns", false, columns.flatMap(columnNotices)),
    card("Sources", false, sourceTable(overview)),
  ];
}

/** @param {NonNullable<Overview["registry"]>} registry */
function registryNotices({ error, refused, rows }) {
  const shown = rows.filter(({ outcome }) => outcome === "refused").slice(0, 5);
  return [
    error !== null && notice("bad", h("strong", {}, "No customer is added: "), prose(error)),
    ...shown.map(({ row, reason }) => notice("warn", h("strong", {}, `${row}: `), prose(reason))),
    refused > shown.length && notice("warn", prose(`${number(refused)} are refused in all. See "tenant-cdc status".`)),
  ];
}

/** @param {Overview["drift"][number]} drift */
function driftNotice({ source, detail, fix }) {
  return notice("warn", h("strong", {}, `${source}: `), `${detail}. `, prose(fix));
}

/** @param {Overview["columns"][number]} columns */
function columnNotices({ table, withheld, unknown }) {
  const name = () => h("strong", {}, `${table}: `);
  const decide = 'To decide, put each under include, allow, hash or exclude, and run "tenant-cdc config plan".';
  return [
    ...unknown.map(({ list, column }) =>
      notice("warn", name(), `${list} names ${column}, which no event has had. Check its spelling.`),
    ),
    withheld.length > 0 && notice("warn", name(), `withheld from tenants: ${withheld.join(", ")}. `, prose(decide)),
  ];
}

/**
 * @param {Overview} overview
 * @param {number} rate
 */
function stages({ events, sources, tenants, oldest_held_seconds, oldest_pending_batch_seconds }, rate) {
  const held = events.parked + events.quarantined;
  const pending = tenants.reduce((sum, one) => sum + one.pending_batches, 0);
  const failed = tenants.reduce((sum, one) => sum + one.failed_rows, 0);
  const blocked = tenants.filter(({ state }) => state === "blocked").length;
  const trouble = [blocked > 0 && `${number(blocked)} blocked`, failed > 0 && plural(failed, "failed row")].filter(
    Boolean,
  );
  const oldest = (/** @type {number} */ seconds) => `oldest ${duration(seconds)}`;
  const stage = (/** @type {string[]} */ ...[name, figure, unit, note, tone]) =>
    h(
      "li.card",
      {},
      h("h2", {}, name),
      h("p.figure", {}, figure, h("small", {}, ` ${unit}`)),
      h("p.faint", { "data-tone": tone }, note),
    );
  return h(
    "ol.stages",
    {},
    stage("Receiving", number(rate), "events/s", `from ${plural(sources.length, "source")}`),
    stage(
      "Routing",
      number(held),
      "held",
      oldest_held_seconds === null ? "nothing waits" : oldest(oldest_held_seconds),
      events.quarantined > 0 ? "warn" : undefined,
    ),
    stage(
      "Loading",
      number(pending),
      pending === 1 ? "batch waits" : "batches wait",
      oldest_pending_batch_seconds === null ? "up to date" : oldest(oldest_pending_batch_seconds),
    ),
    stage(
      "Warehouses",
      `${number(tenants.length - blocked)} of ${number(tenants.length)}`,
      "ok",
      trouble.join(", ") || "none blocked",
      trouble.length > 0 ? "bad" : undefined,
    ),
  );
}

/** @param {Overview} overview */
function sourceTable({ sources, now }) {
  if (sources.length === 0) return empty("Nothing has run yet", 'Start the pipeline with "tenant-cdc run".');
  return [
    table(sources, [
      ["Source", ({ source }) => h("strong", {}, source)],
      ["State", (source) => badge(...stateOf(source, now))],
      ["Last poll", ({ polled_at }) => ago(polled_at, now)],
      ["Last event", ({ last_event_at }) => ago(last_event_at, now)],
      ["Routing lag", ({ lag_seconds }) => (lag_seconds === null ? "–" : duration(lag_seconds)), "number"],
      ["Received", ({ events }) => number(events.received), "number"],
    ]),
    ...sources.map(({ source, error }) => error && notice("bad", h("strong", {}, `${source}: `), prose(error))),
  ];
}
