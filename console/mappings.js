import { call } from "./api.js";
import { h } from "./dom.js";
import { number, utc } from "./format.js";
import { badge, card, code, empty, fill, linkTo, table } from "./parts.js";

/**
 * @param {URLSearchParams} query
 * @returns {import("./parts.js").View}
 */
export function mappingsView(query) {
  const list = h("div");
  const load = () => {
    const wanted = new URLSearchParams({ search: search.value.trim(), ...(revisions.checked && { history: "1" }) });
    fill(
      list,
      call(`mappings?${wanted}`).then((answer) => listOf(answer, wanted.get("search") !== "")),
    );
  };
  let timer = 0;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(load, 200);
  };
  const label = "Search stores and tenants";
  const search = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: query.get("search") ?? "",
    oninput,
  });
  const revisions = h("input", { type: "checkbox", onchange: load });
  load();
  return { element: card("Mappings", h("div.tools", {}, h("label", {}, revisions, "Show history"), search), list) };
}

/**
 * @param {{ mappings: import("../src/operations/mappings.js").MappingView[], total: number }} answer
 * @param {boolean} searched
 */
function listOf({ mappings, total }, searched) {
  if (total === 0) {
    return searched
      ? empty("No mapping matches")
      : empty("No mappings", 'Add them with "tenant-cdc mappings import FILE".');
  }
  return [
    table(mappings, [
      ["Source", ({ source }) => source],
      ["Account", ({ source_account_id }) => source_account_id || "–"],
      ["Store", ({ store_guid }) => code(store_guid), "wide"],
      ["Company", ({ company_id }) => company_id ?? "–"],
      ["Tenant", ({ tenant_id: id }) => (id === null ? "–" : h("a", { href: linkTo("tenants", { id }) }, id))],
      ["Status", ({ active, status }) => badge(active ? "good" : "plain", status)],
      ["Revision", ({ revision }) => revision, "number"],
      ["Since", ({ updated_at }) => utc(updated_at)],
    ]),
    total > mappings.length &&
      h("p.foot", {}, `The first ${mappings.length} of ${number(total)}. Search for the others.`),
  ];
}
