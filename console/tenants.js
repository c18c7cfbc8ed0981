import { call } from "./api.js";
import { h, update } from "./dom.js";
import { ago, duration, number, plural, utc } from "./format.js";
import { badge, card, code, empty, facts, fill, linkTo, notice, prose, table } from "./parts.js";

/** @typedef {import("./parts.js").Overview["tenants"][number]} Tenant */

const SHOWN = 200;

/** @param {readonly Tenant[]} tenants */
export function worstFirst(tenants) {
  // Every busy tenant lags a little, and sorting by that would shuffle the list each second.
  const rank = (/** @type {Tenant} */ one) =>
    [
      one.blocked_reason === "failing",
      one.state === "blocked",
      one.failed_rows > 0,
      one.lag_seconds > 60,
      true,
    ].indexOf(true);
  return tenants.toSorted((a, b) => rank(a) - rank(b));
}

/** @param {Tenant} tenant */
function stateOf({ blocked_reason, paused, failed_rows }) {
  if (blocked_reason === null)
    return failed_rows > 0 ? badge("warn", plural(failed_rows, "failed row")) : badge("good", "ok");
  if (blocked_reason === "inactive") return badge("warn", paused ? "paused" : "inactive");
  return badge("bad", blocked_reason);
}

/**
 * @param {readonly Tenant[]} tenants
 * @param {Parameters<typeof table<Tenant>>[1]} more
 */
export function tenantTable(tenants, more = []) {
  if (tenants.length === 0) return empty("No tenants", 'Add them with "tenant-cdc tenants import FILE".');
  return table(tenants, [
    ["Tenant", ({ tenant_id }) => h("a", { href: linkTo("tenants", { id: tenant_id }) }, tenant_id)],
    ["State", stateOf],
    ["Batches", ({ pending_batches }) => number(pending_batches), "number"],
    ["Lag", ({ lag_seconds }) => duration(lag_seconds), "number"],
    ...more,
  ]);
}

/**
 * @param {URLSearchParams} query
 * @param {import("./parts.js").Overview} overview
 * @returns {import("./parts.js").View}
 */
export function tenantsView(query, overview) {
  const id = query.get("id");
  if (id !== null) return tenantView(id);
  let latest = overview;
  const list = h("div");
  const refresh = (next = latest) => {
    latest = next;
    const wanted = search.value.trim().toLowerCase();
    const found = next.tenants.filter((one) =>
      `${one.tenant_id} ${one.company_id ?? ""}`.toLowerCase().includes(wanted),
    );
    if (found.length === 0 && wanted !== "") return update(list, empty("No tenant matches"));
    update(
      list,
      tenantTable(worstFirst(found).slice(0, SHOWN), [
        ["Company", ({ company_id }) => company_id ?? "–"],
        ["Last load", ({ loaded_at }) => ago(loaded_at, next.now)],
        ["Error", ({ error }) => error && prose(error), "wide"],
      ]),
      found.length > SHOWN && h("p.foot", {}, `The first ${SHOWN} of ${number(found.length)}. Search for the others.`),
    );
  };
  const label = "Search tenants";
  const search = h("input", { type: "search", placeholder: label, "aria-label": label, oninput: () => refresh() });
  return { element: card("Tenants", search, list), refresh };
}

/**
 * @param {string} id
 * @returns {import("./parts.js").View}
 */
function tenantView(id) {
  const path = `tenants/${encodeURIComponent(id)}`;
  const [summary, outcome, batches] = [h("div"), h("div"), h("div")];
  const retry = () =>
    fill(
      outcome,
      call(`${path}/retry`, {}).then(() => notice("good", "The retry is recorded. This page shows how it goes.")),
    );
  let shown = "";
  /** @param {import("./parts.js").Overview} overview */
  const refresh = ({ tenants, unfinished, now }) => {
    const tenant = tenants.find(({ tenant_id }) => tenant_id === id);
    if (tenant === undefined) return update(summary, card(id, false, empty("There is no such tenant")));
    const { company_id, error, blocked_reason, failed_rows, pending_batches, lag_seconds, loaded_at } = tenant;
    const canRetry = blocked_reason === "failing" || failed_rows > 0;
    update(
      summary,
      card(
        id,
        canRetry && h("button.primary", { onclick: retry }, "Retry now"),
        error && notice(blocked_reason === "inactive" ? "warn" : "bad", prose(error)),
        tenant.lake_error && notice("bad", prose(`Its batches are not reaching the lake. ${tenant.lake_error}`)),
        unfinished.map((work) => work.tenant_id === id && notice("plain", `Its ${work.kind} is not finished.`)),
        facts({
          State: stateOf(tenant),
          Company: company_id,
          "Waiting batches": number(pending_batches),
          Lag: duration(lag_seconds),
          "Last load": ago(loaded_at, now),
          Stores: h("a", { href: linkTo("mappings", { search: id }) }, "See its mappings"),
        }),
      ),
    );
    const version = JSON.stringify([error, failed_rows, pending_batches, loaded_at]);
    if (version !== shown && company_id !== null) fill(batches, call(`${path}/batches`).then(batchCard));
    shown = version;
  };
  const back = h("a", { href: linkTo("tenants") }, "← All tenants");
  return { element: h("div.stack", {}, back, outcome, summary, batches), refresh };
}

/** @param {{ batches: import("../src/operations/batches.js").BatchView[], more: boolean }} answer */
function batchCard({ batches, more }) {
  const list = table(batches, [
    ["State", ({ state }) => badge(state === "pending" ? "plain" : "bad", state.replace("_", " "))],
    ["Holds", (one) => (one.changes === undefined ? [`${one.table} `, code(one.key)] : plural(one.changes, "change"))],
    ["Since", ({ created_at }) => utc(created_at)],
    ["Batch", ({ batch }) => code(batch)],
    ["Error", ({ error }) => error && prose(error), "wide"],
  ]);
  return card(
    "Waiting batches and failed rows",
    false,
    batches.length === 0 ? empty("Everything is loaded") : list,
    more && h("p.foot", {}, prose('There are more. "tenant-cdc batches list" gives them all.')),
  );
}
